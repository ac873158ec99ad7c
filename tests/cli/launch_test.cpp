// Whole programs under mpirun.

#include <lacuna/io/checkpoint_file.hpp>

#include "cli/frame_files.hpp"
#include "cli/room.hpp"
#include "io/tensor_file.hpp"
#include "support/catch.hpp"
#include "support/onnx_model.hpp"

namespace lacuna::test {
namespace {

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

template <class T>
void write_tensor(const std::string& path, detail::FileType type, const std::vector<T>& values,
                  std::int64_t columns) {
  const std::string bytes = bytes_of(values);
  detail::write_tensor_file(path, {type,
                                   {static_cast<std::int64_t>(values.size()) / columns, columns},
                                   {bytes.begin(), bytes.end()}});
}

}  // namespace

TEST_CASE("infer on several ranks saves the same bytes, and prints once") {
  const Scratch directory;
  std::vector<std::int32_t> indices;
  std::vector<float> features;
  for (int i = 0; i < 300; ++i) {
    const int cell = i % 290 * 617 % 1000;  // the last rank repeats some of the first
    indices.insert(indices.end(), {0, cell / 100, cell / 10 % 10, cell % 10});
    features.push_back(std::sin(static_cast<float>(i)));
  }
  write_tensor(directory.path("i"), detail::FileType::int32, indices, 4);
  write_tensor(directory.path("f"), detail::FileType::float32, features, 1);
  const OnnxModel::Ints twos = {2, 2, 2};
  const OnnxModel model{
      {{"SparseConvolution", {"0", "w"}, "1", {{"subm", 1}}},
       {"SparseConvolution", {"1", "w"}, "2", {{"stride", twos}, {"rulebook", "down"}}},
       {"SparseConvolution", {"2", "w"}, "3", {{"inverse", 1}, {"rulebook", "down"}}},
       {"ScatterDense", {"2"}, "d"},
       {"Transpose", {"d"}, "4", {{"dims", OnnxModel::Ints{0, 4, 2, 1, 3}}}}},
      {{"w", {{1, 3, 3, 3, 1}, {features.begin(), features.begin() + 27}}}},
      {"2", "3", "4"}};
  const std::string arguments =
      "infer --feature=f --indice=i --onnx=" + directory.write("m", model.bytes());
  const auto saved = [&] {
    std::string bytes;
    for (const char* const name :
         {"output0_2.tensor", "output0_2.indices.tensor", "output1_3.indices.tensor",
          "output1_3.tensor", "output2_4.tensor"}) {
      bytes += read_bytes(directory.path(name));
      CHECK(std::filesystem::remove(directory.path(name)));
    }
    return bytes;
  };
  REQUIRE(run_program(directory, arguments + " --grid_size=10,10,10").status == 0);
  const std::string alone = saved();
  const Outcome shared = run_program(directory, arguments + " --grid_size=10,10,10", 3);
  CHECK_THAT(shared.text, mentions("ranks: 3"));
  CHECK(occurrences(shared.text, "warning: 10 rows repeat") == 1);
  CHECK(occurrences(shared.text, "Done inference task") == 1);
  CHECK((saved() == alone && shared.status == 0));

  for (const auto& [more, cause] : {std::pair(" --grid_size=10,10,9", "outside the domain"),
                                    {" --grid_size=1", "three positive"}}) {
    const Outcome failed = run_program(directory, arguments + more, 3);
    CHECK(occurrences(failed.text, cause) == 1);
    CHECK(failed.status != 0);
  }
  CHECK(directory.file_count() == 3);
}

TEST_CASE("infer on several ranks takes shared cells, own cells, lists and four axes") {
  check_infer_on_any_network(3);
}

TEST_CASE("infer on several ranks refuses an overflow, but not a partial sum on a rim") {
  const Scratch directory;
  std::vector<std::int32_t> indices;
  for (int i = 0; i < 300; ++i) indices.insert(indices.end(), {0, i, 0, 0});
  write_tensor(directory.path("i"), detail::FileType::int32, indices, 4);
  const OnnxModel model{{{"SparseConvolution", {"0", "w"}, "1", {{"subm", 1}}}},
                        {{"w", {{1, 3, 1, 1, 1}, {-100, 200, -100}}}},
                        {"1"}};
  const auto infer = [&](const std::vector<float>& features) {
    write_tensor(directory.path("f"), detail::FileType::float32, features, 1);
    return run_program(directory,
                       "infer --feature=f --indice=i --grid_size=300,1,1 --onnx=" +
                           directory.write("m", model.bytes()),
                       2);
  };
  // A tent, whose second differences are small.
  std::vector<float> features(300);
  for (int i = 0; i < 300; ++i) features[i] = 16.0F * static_cast<float>(std::min(i, 299 - i));
  CHECK(infer(features).status == 0);
  features[290] = 1000;
  const Outcome refused = infer(features);
  CHECK((refused.status != 0 && occurrences(refused.text, "overflows float16") == 1));
}

TEST_CASE("train and predict share their grid, and resume on other ranks") {
  const Room room;
  const Outcome started = room.train("--out=model.h5 --steps=1 --precision=float32", 3);
  REQUIRE(started.status == 0);
  CHECK(occurrences(started.text, "Saved model.h5") == 1);
  CHECK(occurrences(started.text, "are not finite") == 1);
  // Running means follow the first forward pass alone, which Adam has not yet magnified.
  REQUIRE(room.train("--out=alone.h5 --steps=1 --precision=float32").status == 0);
  const auto means = [&](const char* name) {
    return read_checkpoint(room.path(name)).model.at("merge4.0.bn2.running_mean").values<double>();
  };
  CHECK_THAT(means("model.h5"), Catch::Matchers::Approx(means("alone.h5")).margin(1e-5));

  REQUIRE(room.train("--out=model.h5 --steps=40 --resume", 2).status == 0);
  const Outcome predicted =
      run_program(room, "predict model.h5 scan.bin --out=shared.label --labels=scan.label", 3);
  CHECK(occurrences(predicted.text, "accuracy: ") == 1);
  REQUIRE(run_program(room, "predict model.h5 scan.bin --out=alone.label").status == 0);
  CHECK(values_in<std::int32_t>(read_bytes(room.path("shared.label"))) == room.classes);
  CHECK(values_in<std::int32_t>(read_bytes(room.path("alone.label"))) == room.classes);
  CHECK(occurrences(room.train("--out=nowhere/model.h5", 2).text, "cannot write nowhere") == 1);
}

TEST_CASE("ranks whose copies of a scan are in different orders are refused") {
  const Room room;
  REQUIRE(room.train("--out=model.h5 --steps=1").status == 0);
  auto points = values_in<Record>(read_bytes(room.path("scan.bin")));
  static_cast<void>(room.write("same.bin", bytes_of(points)));
  std::swap(points[0], points[399]);
  static_cast<void>(room.write("turned.bin", bytes_of(points)));
  const auto on_two = [&](const std::string& command, const std::string& second_scan) {
    return run_program(room,
                       command + " scan.bin : -n 1 '" + beside_tests("lacuna") + "' " + command +
                           " --columns=4 " + second_scan,
                       1);
  };
  for (const char* const command :
       {"predict --out=p.npy model.h5",
        "train --labels=scan.label --voxel-size=0.25 --steps=1 --out=new.h5"}) {
    const Outcome refused = on_two(command, "turned.bin");
    CHECK(occurrences(refused.text, "ranks 0 and 1 differ in the points or labels of scan.bin") ==
          1);
    CHECK(refused.status != 0);
    CHECK(on_two(command, "same.bin").status == 0);
  }
}

TEST_CASE("a rank killed during a save leaves the last checkpoint whole") {
  const Scratch directory;
  const Outcome outcome = run_program(directory, "'[.victim]'", 3, "test_distributed");
  CHECK(outcome.status != 0);
  CHECK(occurrences(outcome.text, "not interrupted") == 0);
  CHECK(directory.file_count() >= 2);  // the partial one too
  const auto values =
      read_checkpoint(directory.path("run.h5")).tensors.at("x").at("features").values<float>();
  CHECK(values.size() == 60'000 * 512);
  CHECK(*std::max_element(values.begin(), values.end()) == 1);  // the second save has 2
}

}  // namespace lacuna::test
