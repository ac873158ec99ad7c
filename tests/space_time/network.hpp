#pragma once

#include <lacuna/lacuna.hpp>

namespace lacuna::test {

/// Every kind of 4D layer, from 2 channels to 2.
template <class T>
struct Network4D : nn::Module<T> {
  using Value = Variable<T>;

  nn::SubMConv4D<T>& stem = this->add("stem", nn::SubMConv4D<T>(2, 4));
  nn::SparseConv4D<T>& down = this->add("down", nn::SparseConv4D<T>(4, 5, 3, 2, 1));
  nn::AvgPool4D<T>& blur =
      this->add("blur", nn::AvgPool4D<T>(Geometry::submanifold_4d({1, 3, 1, 3})));
  nn::SparseInverseConv4D<T>& back = this->add("back", nn::SparseInverseConv4D<T>(5, 4, 3));
  nn::MaxPool4D<T>& pool = this->add("pool", nn::MaxPool4D<T>(Geometry::strided_4d(2, 2)));
  nn::SparseConvTransposed4D<T>& up = this->add(
      "up", nn::SparseConvTransposed4D<T>(4, 3, {2, 1, 2, 3}, {2, 1, 1, 2}, {0, 0, 0, 1}));
  nn::Linear<T>& head = this->add("head", nn::Linear<T>(3, 2));

  Value forward(const Exec<DefaultDevice>& exec, const Value& x) override {
    const Value fine = activate(exec, stem(exec, x), Activation::tanh());
    const Value coarse = activate(exec, down(exec, fine), Activation::tanh());
    return head(exec, up(exec, pool(exec, fine + back(exec, blur(exec, coarse)))));
  }
};

}  // namespace lacuna::test
