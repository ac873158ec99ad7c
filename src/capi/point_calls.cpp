// The C calls for models that take raw points.

#include <lacuna/core/detail/call_name.hpp>

#include "capi/model.hpp"
#include "deploy/classify.hpp"
#include "deploy/model_data.hpp"

namespace lacuna::detail {
namespace {

/// The caller's points where the device can read them, in their own type.
class DevicePoints {
 public:
  DevicePoints(const char* operation, const Instance& exec, const lacuna_array* points)
      : array_(checked_array(operation, "the points",
                             given(operation, "an array of points", points))) {
    if (array_.is_on_device) return;
    copy_ = packed_copy(exec, array_, array_.type);
    array_ = {copy_.data, array_.type, array_.rows, array_.channels};
  }

  [[nodiscard]] std::int64_t rows() const { return array_.rows; }
  [[nodiscard]] AnyPositions<DefaultDevice> positions() const {
    if (array_.type == ScalarType::f64) return {as<double>(), {}};
    return {{}, as<float>()};
  }

 private:
  template <class Real>
  [[nodiscard]] AnyMatrix<Real, DefaultDevice> as() const {
    return {static_cast<const Real*>(array_.data), array_.rows, array_.channels, array_.row_stride,
            array_.channel_stride};
  }

  ArrayRef array_;
  Buffer<char> copy_;
};

const Preprocessing& preprocessing_of(const char* operation, const CModel& model) {
  const std::optional<Preprocessing>& known = model.network.original().preprocessing();
  if (!known) refuse_raw_points(operation);
  return *known;
}

VoxelizeOptions options_of(const CModel& model) {
  return {model.network.settings().allows_unlike, model.inputs.ranks()};
}

void check_index(const char* operation, const char* what, int index, std::size_t count) {
  if (index < 0 || static_cast<std::size_t>(index) >= count)
    fail(operation, "got ", what, " ", index, ", but the model has ", count);
}

}  // namespace
}  // namespace lacuna::detail

using namespace lacuna;
using namespace lacuna::detail;

int lacuna_describe_points(const lacuna_model* model, std::int32_t* columns,
                           std::int32_t* classes) {
  return status_of([&] {
    const auto& known = CModel::of("describe_points", model).network.original().preprocessing();
    if (columns != nullptr) *columns = known ? static_cast<std::int32_t>(known->columns()) : 0;
    if (classes != nullptr)
      *classes = known ? static_cast<std::int32_t>(known->class_ids.size()) : 0;
  });
}

int lacuna_point_column(const lacuna_model* model, int column, const char** name) {
  constexpr const char* operation = "point_column";
  return status_of([&] {
    constexpr std::array<const char*, 3> axes = {"x", "y", "z"};
    const Preprocessing& known = preprocessing_of(operation, CModel::of(operation, model));
    check_index(operation, "column", column, known.columns());
    given(operation, "a place for the name", name) =
        column < 3 ? axes.at(column) : known.feature_columns[column - 3].c_str();
  });
}

int lacuna_describe_class(const lacuna_model* model, int index, std::int32_t* id,
                          const char** name) {
  constexpr const char* operation = "describe_class";
  return status_of([&] {
    const Preprocessing& known = preprocessing_of(operation, CModel::of(operation, model));
    check_index(operation, "class", index, known.class_ids.size());
    if (id != nullptr) *id = known.class_ids[index];
    if (name != nullptr) *name = known.class_names.empty() ? "" : known.class_names[index].c_str();
  });
}

int lacuna_classify_points(lacuna_model* model, const lacuna_array* points, std::int64_t room,
                           std::int32_t* classes) {
  constexpr const char* name = "classify_points";
  return collective_status(name, model, [&](CModel& own) {
    const CallName call(name);
    const Preprocessing& preprocessing = preprocessing_of(name, own);
    const DevicePoints rows(name, own.exec(), points);
    if (room < rows.rows())
      fail(name, "got room for ", room, " classes, expected at least ", rows.rows());
    if (rows.rows() > 0) given(name, "an array for the classes", classes);
    EngineCore& engine = own.network.engine(own.exec(), own.inputs.ranks());
    const PointFrame frame(own.exec(), preprocessing, rows.positions(), own.network.scalar(),
                           options_of(own));
    copy_indices(own.exec(), frame.classes(own.exec(), engine).data(), classes, rows.rows());
  });
}

int lacuna_calibrate_points(lacuna_model* model, const lacuna_array* points) {
  constexpr const char* name = "calibrate_points";
  return collective_status(name, model, [&](CModel& own) {
    const CallName call(name);
    const Preprocessing& preprocessing = preprocessing_of(name, own);
    const DevicePoints rows(name, own.exec(), points);
    const VoxelizedPoints frame(own.exec(), preprocessing, rows.positions(), options_of(own));
    own.network.calibrate(own.exec(), {frame.voxels()});
  });
}
