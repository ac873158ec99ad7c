// Reads and makes PyTorch's tensors for the calls that a network makes most often. Through DLPack's
// table of C functions, which PyTorch has from 2.10 on, reading takes a tenth of the time of a
// capsule.

#pragma once

#include "dlpack.hpp"

#include <nanobind/nanobind.h>

#include <optional>

namespace lacuna::python {

/// A new tensor, and its memory.
struct Made {
  nb::object tensor = nb::none();
  Array array = {};
};

class Tensors {
 public:
  Tensors() = default;

  /// `share` makes a capsule of any tensor, or says why it cannot. `new_empty` is the package's
  /// function of that name. None of what this takes from its arguments is ever released.
  Tensors(nb::handle torch, nb::handle share, nb::handle new_empty);

  /// Whether it has one of the two classes that do nothing unusual.
  [[nodiscard]] bool is_plain(nb::handle tensor) const {
    return tensor.type().is(tensor_) || tensor.type().is(parameter_);
  }

  /// The array is valid as long as `tensor` is. It may be a copy.
  [[nodiscard]] Array read(nb::handle tensor) const;
  [[nodiscard]] std::optional<Array> read_unless_none(nb::handle tensor) const {
    return tensor.is_none() ? std::nullopt : std::optional(read(tensor));
  }
  /// For a tensor that the package has made. Those are never lazily negated, and asking whether one
  /// is takes longer than all the rest.
  [[nodiscard]] Array read_own(nb::handle tensor) const;
  /// Null unless it is a plain, contiguous tensor, whose own memory this then is.
  [[nodiscard]] std::optional<Array> read_in_place(nb::handle tensor) const;

  /// Uninitialised, on the device of `like`, whose array that is.
  [[nodiscard]] Made make(nb::handle like, const Array& array, const Shape& shape,
                          Element element) const;
  /// The same for one that may be large, and will not live long. By default it has the type of
  /// `like`.
  [[nodiscard]] Made make_features(nb::handle like, const Array& array, const Shape& shape,
                                   std::optional<Element> element = std::nullopt) const;

 private:
  using Describe = int (*)(void* object, nb::dlpack::dltensor* description);

  [[nodiscard]] std::optional<Array> describe(nb::handle tensor) const;
  [[nodiscard]] bool is_negated(nb::handle tensor) const { return is_negated_(tensor).is(Py_True); }
  [[nodiscard]] Made with_array(nb::object tensor) const;
  [[nodiscard]] nb::handle dtype(Element element) const;

  nb::handle share_;
  nb::handle pooled_empty_;
  nb::handle tensor_;
  nb::handle parameter_;
  nb::handle is_negated_;
  nb::handle empty_on_gpu_;  ///< None unless this PyTorch has it
  std::array<nb::handle, dtypes.size()> dtypes_;
  Describe describe_ = nullptr;
};

/// Valid once lacuna.torch has been imported.
Tensors& tensors();

}  // namespace lacuna::python
