#include <lacuna/capi/lacuna.h>

#include "cli/room.hpp"
#include "support/catch.hpp"

#include <random>
#include <set>

namespace lacuna::test {
namespace {

using Ids = std::vector<std::int32_t>;

/// Ground, a kerb, a wall, poles and bushes, with noise, and with point 5 not finite.
struct Yard : Scratch {
  std::vector<Record> points;

  Yard() {
    std::mt19937 random(1);
    const auto up_to = [&](float most) {
      return most * static_cast<float>(random() % 1000) / 1000;
    };
    Ids labels;
    for (int i = 0; i < 3000; ++i) {
      const float x = up_to(6) - 3;
      const float spot = 2 * std::round(x / 2);
      const std::array<Record, 5> kinds = {
          {{x, up_to(2) - 2, up_to(0.05F), up_to(0.5F)},
           {x, up_to(1.5F), 0.2F + up_to(0.05F), up_to(0.7F)},
           {x, 1.5F + up_to(0.1F), up_to(2), up_to(1)},
           {spot + up_to(0.1F), up_to(0.1F), up_to(3), up_to(1)},
           {spot - up_to(1), 0.5F + up_to(1), up_to(1), up_to(1)}}};
      points.push_back(kinds.at(i % 5));
      labels.push_back(40 + 10 * (i % 5));
    }
    points[5][0] = NAN;
    static_cast<void>(write("scan.bin", bytes_of(points)) + write("scan.label", bytes_of(labels)));
  }

  std::string run(const std::string& arguments, int status = 0, int ranks = 0) const {
    const Outcome outcome = run_program(*this, arguments, ranks);
    INFO(arguments << "\n" << outcome.text);
    REQUIRE(outcome.status == status);
    return outcome.text;
  }

  [[nodiscard]] Ids labels(const std::string& arguments, int ranks = 0) const {
    run(arguments + " --out=out.label", 0, ranks);
    return values_in<std::int32_t>(read_bytes(path("out.label")));
  }

  /// Leaves model.h5 and model.onnx, and gives the labels of predict.
  [[nodiscard]] Ids train(int steps) const {
    run("train scan.bin --labels=scan.label --voxel-size=0.25 --ignore=9 --out=model.h5 --steps=" +
        std::to_string(steps));
    CHECK_THAT(run("export model.h5 --out=model.onnx"), mentions("x, y, z, intensity"));
    return labels("predict model.h5 scan.bin");
  }
};

struct Loaded {
  lacuna_model* model = nullptr;

  explicit Loaded(const std::string& path, int scalar = LACUNA_FLOAT32, int flags = 0) {
    REQUIRE(lacuna_load_model_with(path.c_str(), scalar, flags, &model) == LACUNA_OK);
  }
  ~Loaded() { lacuna_free_model(model); }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;

  [[nodiscard]] Ids classes(const lacuna_array& points) const {
    Ids ids(points.rows, -99);
    const int status = lacuna_classify_points(model, &points, points.rows, ids.data());
    INFO(lacuna_last_error());
    REQUIRE(status == LACUNA_OK);
    return ids;
  }
};

lacuna_array array_of(const std::vector<Record>& points) {
  return lacuna_array_of(points.data(), LACUNA_FLOAT32, static_cast<std::int64_t>(points.size()),
                         4);
}

double agreement(const Ids& a, const Ids& b) {
  REQUIRE(a.size() == b.size());
  double same = 0;
  for (std::size_t i = 0; i < a.size(); ++i) same += a[i] == b[i] ? 1 : 0;
  return same / static_cast<double>(a.size());
}

}  // namespace

TEST_CASE("an exported model labels raw points as predict does, from C and in int8") {
  const Yard yard;
  const Ids predicted = yard.train(60);
  REQUIRE(std::set(predicted.begin(), predicted.end()) == std::set{9, 40, 50, 60, 70, 80});
  CHECK_THAT(yard.run("info model.onnx"),
             mentions("raw points of x, y, z, intensity, in voxels of 0.25") &&
                 mentions("classes 40, 50, 60, 70, 80, and 9 to points that are not finite"));
  CHECK(yard.labels("infer --onnx=model.onnx scan.bin --verbose") == predicted);
  yard.run("infer --onnx=model.onnx scan.bin");
  CHECK_THAT(yard.run("info output0_classes.tensor"),
             mentions("int32 [3000]") && mentions("max 80"));
  yard.run("infer --onnx=model.onnx scan.bin --stress --runs=3");
  const lacuna_array points = array_of(yard.points);
  for (const char* const file : {"model.onnx", "model.h5"})
    CHECK(Loaded(yard.path(file)).classes(points) == predicted);

  yard.run("calibrate --onnx=model.onnx scan.bin --out=int8.onnx");
  CHECK_THAT(yard.run("info int8.onnx"), mentions("ReLU, int8") && mentions(" -> 5\noutput"));
  const Ids quantised = Loaded(yard.path("int8.onnx"), LACUNA_FLOAT16, LACUNA_INT8).classes(points);
  CHECK(agreement(quantised, predicted) >= 0.99);
  CHECK(yard.labels("infer --onnx=int8.onnx scan.bin --int8") == quantised);
  const Loaded plain(yard.path("model.onnx"));
  REQUIRE(lacuna_calibrate_points(plain.model, &points) == LACUNA_OK);
  REQUIRE(lacuna_save_onnx(plain.model, yard.path("from_c.onnx").c_str()) == LACUNA_OK);
  CHECK((read_bytes(yard.path("from_c.onnx")) == read_bytes(yard.path("int8.onnx"))));

  // In map coordinates, and with one column after another.
  std::vector<double> columns;
  for (std::size_t i = 0; i < 12000; ++i)
    columns.push_back(yard.points[i % 3000][i / 3000] + (i / 3000 == 1 ? 5.4e6 : 0.0));
  CHECK(plain.classes({columns.data(), LACUNA_FLOAT64, 4, 3000, 1, 3000}) == predicted);
  CHECK(yard.labels("infer --onnx=model.onnx scan.bin --shift=y:5.4e6") == predicted);

#if defined(LACUNA_TESTS_FORTRAN)
  const Outcome fortran = run_program(yard, "points", 0, "test_fortran_caller");
  CHECK_THAT(fortran.text, mentions("4 5 intensity 80 []"));
  CHECK(values_in<std::int32_t>(read_bytes(yard.path("classes"))) == predicted);
#endif
}

TEST_CASE("the checkpoints of the first release export their preprocessing") {
  const Yard yard;
  const std::string name = GENERATE("segmentation_v1.h5", "segmentation_v1_centred.h5");
  const std::string stored = yard.write("old.h5", read_bytes(LACUNA_TESTS_DATA "/" + name));
  yard.run("export old.h5 --out=old.onnx");
  const Ids predicted = yard.labels("predict old.h5 scan.bin --allow-unlike");
  CHECK(std::set(predicted.begin(), predicted.end()).size() == 3);
  CHECK(yard.labels("infer --onnx=old.onnx scan.bin --allow-unlike") == predicted);
  CHECK(Loaded(stored, LACUNA_FLOAT32, LACUNA_ALLOW_UNLIKE).classes(array_of(yard.points)) ==
        predicted);
}

TEST_CASE("the program and C name what is wrong with raw points") {
  const Yard yard;
  static_cast<void>(yard.train(1));
  static_cast<void>(yard.write("other.csv", "x,y,z,heat\n0,0,0,0.5\n1,1,1,0.4\n"));
  CHECK_THAT(yard.run("export model.h5 --out=grid.onnx --grid_size=8,8,8"),
             mentions("no raw points, because of --grid_size"));
  for (const auto& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"model.onnx other.csv", "has no column 'intensity'"},
           {"model.onnx other.csv --feature-columns=none", "trained on 1"},
           {"model.onnx scan.bin --scale=intensity:255", "--allow-unlike"},
           {"model.onnx scan.bin --voxel-size=1 --range=0,0,0,1,1,1", "its own preprocessing"},
           {"grid.onnx scan.bin", "does not carry its preprocessing"}}) {
    for (const char* const command : {"infer --out=a.label", "calibrate --out=a.onnx"})
      CHECK_THAT(yard.run(command + (" --onnx=" + arguments), 1), mentions(cause));
  }
  CHECK_THAT(yard.run("infer --onnx=model.onnx scan.bin --out=scan.label", 1),
             mentions("--overwrite"));
  static_cast<void>(yard.write("void.bin", bytes_of(std::vector<Record>{{NAN, 0, 0, 0}})));
  CHECK_THAT(yard.run("infer --onnx=model.onnx void.bin --out=a.png", 1),
             mentions("no finite point"));
  CHECK_THAT(yard.run("infer --onnx=model.onnx void.bin"), mentions("classes of 1 points"));
  CHECK(yard.labels("infer --onnx=model.onnx other.csv --feature-columns=heat").size() == 2);

  const Loaded loaded(yard.path("model.onnx"));
  const Loaded on_grid(yard.path("grid.onnx"));
  const auto check_refused = [](int status, const std::string& cause) {
    CHECK(status == LACUNA_INVALID_ARGUMENT);
    CHECK_THAT(lacuna_last_error(), mentions(cause));
  };
  lacuna_array points = array_of(yard.points);
  Ids ids(3000);
  check_refused(lacuna_classify_points(on_grid.model, &points, 3000, ids.data()),
                "no preprocessing");
  check_refused(lacuna_classify_points(loaded.model, &points, 2999, ids.data()), "room for 2999");
  check_refused(lacuna_classify_points(loaded.model, &points, 3000, nullptr), "NULL");
  check_refused(lacuna_classify_points(loaded.model, nullptr, 3000, ids.data()), "NULL");
  check_refused(lacuna_describe_class(loaded.model, 5, nullptr, nullptr), "has 5");
  points.channels = 3;
  check_refused(lacuna_calibrate_points(loaded.model, &points), "expected 4: x, y, z, intensity");
  CHECK(loaded.classes(array_of({})).empty());
  CHECK(loaded.classes(array_of(yard.points))[5] == 9);
}

TEST_CASE("three ranks label raw points as one does", "[.ranks]") {
  const Yard yard;
  const Ids predicted = yard.train(10);
  CHECK(yard.labels("infer --onnx=model.onnx scan.bin --shift=x:1099511627776", 3) ==
        yard.labels("infer --onnx=model.onnx scan.bin --shift=x:1099511627776"));
  CHECK(yard.labels("infer --onnx=model.onnx scan.bin", 3) == predicted);
}

}  // namespace lacuna::test
