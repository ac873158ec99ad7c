#include <lacuna/io/checkpoint_file.hpp>

#include "cli/room.hpp"
#include "support/catch.hpp"

#include <png.h>

#include <array>
#include <cmath>
#include <csignal>
#include <cstring>
#include <set>

namespace lacuna::test {
namespace {

std::int64_t step_in(const std::string& path) {
  return read_checkpoint(path).optimizer.at("step").values<std::int64_t>().front();
}

}  // namespace

TEST_CASE("a trained model labels each point in every format") {
  const Room room;
  const Outcome trained = room.train("--out=model.h5 --steps=40");
  REQUIRE_THAT(trained.text, mentions("step 40/40  loss ") && mentions(" left") &&
                                 mentions("1 points of scan.bin are not finite"));
  REQUIRE(trained.status == 0);
  const auto predicted = [&](const std::string& name) {
    CHECK(run_program(room, "predict model.h5 scan.bin --out=" + name).status == 0);
    return read_bytes(room.path(name));
  };
  CHECK(values_in<std::int32_t>(predicted("out.label")) == room.classes);
  const std::string npy = predicted("out.NPY");
  CHECK_THAT(npy.substr(10, 118), mentions("'<i4'") && mentions("(400,)"));
  CHECK(npy.substr(128) == bytes_of(room.classes));
  const std::string ply = predicted("out.ply");
  CHECK(ply.size() == ply.find("end_header\n") + 11 + 400 * 35);
  CHECK(values_in<std::int32_t>(ply.substr(ply.size() - 4)).front() == 259);

  const std::string png = predicted("out.png");
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  REQUIRE(png_image_begin_read_from_memory(&image, png.data(), png.size()) != 0);
  std::vector<std::array<std::uint8_t, 3>> pixels(std::size_t{image.width} * image.height);
  REQUIRE(png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr) != 0);
  CHECK(std::set(pixels.begin(), pixels.end()).size() == 4);  // with the legend's ink

  // With 50 of the floor's 200 points called wall.
  std::vector<std::int32_t> labels = room.classes;
  std::fill(labels.begin(), labels.begin() + 100, 259);
  static_cast<void>(room.write("other.label", bytes_of(labels)));
  CHECK_THAT(run_program(room, "predict model.h5 scan.bin --out=out.npy --labels=other.label").text,
             mentions("accuracy: 87.47% of 399") && mentions(" 150        200   75.0%") &&
                 mentions(" 249        199   79.9%"));
}

TEST_CASE("a run that is resumed and made longer equals an unbroken one") {
  const Room room;
  REQUIRE(room.train("--out=whole.h5 --steps=7 --seed=3").status == 0);
  REQUIRE(room.train("--out=parts.h5 --steps=3 --seed=3").status == 0);
  CHECK_THAT(room.train("--out=parts.h5 --steps=7 --resume --checkpoint-every=2").text,
             mentions("from step 3"));
  const bool are_equal = read_bytes(room.path("parts.h5")) == read_bytes(room.path("whole.h5"));
  CHECK(are_equal);
  CHECK_THAT(room.train("--out=parts.h5 --steps=5 --resume").text, mentions("at step 7 already"));
  CHECK_THAT(room.train("--out=parts.h5 --resume --seed=4").text, mentions("--seed differs"));
  REQUIRE(room.train("--out=parts.h5 --steps=7 --seed=4 --overwrite").status == 0);
  CHECK(read_checkpoint(room.path("parts.h5")).model !=
        read_checkpoint(room.path("whole.h5")).model);
}

TEST_CASE("Ctrl-C saves the step that it interrupts") {
  const Room room;
  const std::string command =
      "cd '" + room.path() + "' && echo $$ && exec '" + beside_tests("lacuna") +
      "' train scan.bin --labels=scan.label --voxel-size=0.25 --out=model.h5 "
      "--steps=1000000 --checkpoint-every=0 2>&1";
  FILE* const output = popen(command.c_str(), "r");
  std::string text;
  for (char line[200]; std::fgets(line, sizeof(line), output) != nullptr; text += line) {
    if (std::strstr(line, "step 1/") != nullptr) kill(std::stoi(text), SIGINT);
  }
  const int status = pclose(output);
  CHECK(WEXITSTATUS(status) == 130);
  const std::int64_t step = step_in(room.path("model.h5"));
  CHECK_THAT(text, mentions("at step " + std::to_string(step) + "; add --resume"));
  REQUIRE(room.train("--out=whole.h5 --steps=" + std::to_string(step)).status == 0);
  const bool are_equal = read_bytes(room.path("model.h5")) == read_bytes(room.path("whole.h5"));
  CHECK(are_equal);
}

TEST_CASE("train and predict name what is wrong and write nothing") {
  const Room room;
  const std::string scan = read_bytes(room.path("scan.bin"));
  static_cast<void>(room.write("cut.bin", scan.substr(4)) +
                    room.write("short.bin", scan.substr(16)) +
                    room.write("text.bin", std::string(6400, 'x')) +
                    room.write("v1.h5", read_bytes(beside_tests("checkpoint_v1.h5"))));
  write_checkpoint(room.path("empty.h5"), {});
  const std::string rest = " --labels=scan.label --voxel-size=0.25 --out=";
  for (const auto& [arguments, status, text] :
       std::vector<std::tuple<std::string, int, std::string>>{
           {"train cut.bin" + rest + "m.h5", 1, "multiple of 16"},
           {"train short.bin" + rest + "m.h5", 1, "400 labels, but short.bin has 399"},
           {"train text.bin" + rest + "m.h5", 1, "holds text"},
           {"train scan.bin scan.bin" + rest + "m.h5", 2, "each of the 2 scans"},
           {"train scan.bin" + rest + "nowhere/m.h5", 1, "cannot write nowhere/m.h5"},
           {"train scan.bin" + rest + "scan.bin", 1, "overwrite the input"},
           {"train scan.bin" + rest + "m.h5 --resume", 1, "cannot open m.h5"},
           {"train scan.bin" + rest + "m.h5 --ignore=40", 1, "1 classes"},
           {"train scan.bin" + rest + "m.h5 --steps=0", 2, "--steps"},
           {"train scan.bin" + rest + "m.h5 --seed=99999999999999999999", 2, "--seed"},
           {"train scan.bin" + rest + "v1.h5 --resume", 1, "have class 259"},
           {"train scan.bin --labels=scan.label --out=m.h5 --voxel-size=-1", 2, "--voxel-size"},
           {"train scan.bin --labels=scan.label --out=m.h5 --voxel-size=1e-12", 1,
            "overflows int32"},
           {"train scan.bin --labels=scan.label --out=v1.h5 --voxel-size=1 --resume", 1,
            "--voxel-size differs"},
           {"predict scan.bin scan.bin --out=p.npy", 1, "not an HDF5 file"},
           {"predict empty.h5 scan.bin --out=p.npy", 1, "'class_ids' is missing"},
           {"predict v1.h5 scan.bin --out=p.txt", 1, ".label, .npy, .ply or .png"},
           {"predict v1.h5 scan.bin --labels=scan.label --out=scan.label", 1,
            "overwrite the input"}}) {
    const Outcome outcome = run_program(room, arguments);
    CHECK_THAT(outcome.text, mentions(text));
    CHECK(outcome.status == status);
  }
  CHECK(room.file_count() == 7);
  CHECK(run_program(room, "predict v1.h5 scan.bin --out=p.npy").status == 0);
}

TEST_CASE("the defaults learn unseen sectors of a real scan") {
  const auto stem = public_data("scans/lidar/semantickitti_00_000000");
  if (!stem) return;
  const auto points = values_in<Record>(read_bytes(*stem + ".bin"));
  const auto labels = values_in<std::int32_t>(read_bytes(*stem + ".label"));
  std::vector<Record> part_points[2];
  std::vector<std::int32_t> part_labels[2];
  for (std::size_t p = 0; p < points.size(); ++p) {
    // By the centre of the voxel, so that the parts share none.
    const double angle =
        std::atan2(std::floor(points[p][1] / 0.2) + 0.5, std::floor(points[p][0] / 0.2) + 0.5);
    const int part = static_cast<int>(8 * (angle / std::acos(-1.0) + 1)) % 2;
    part_points[part].push_back(points[p]);
    part_labels[part].push_back(labels[p]);
  }
  const Scratch directory;
  for (const int part : {0, 1}) {
    static_cast<void>(
        directory.write(std::to_string(part) + ".bin", bytes_of(part_points[part])) +
        directory.write(std::to_string(part) + ".label", bytes_of(part_labels[part])));
  }
  REQUIRE(
      run_program(directory, "train 0.bin --voxel-size=0.2 --steps=300 --out=model.h5").status ==
      0);
  REQUIRE(run_program(directory, "predict model.h5 1.bin --out=out.label").status == 0);
  const auto predicted = values_in<std::int32_t>(read_bytes(directory.path("out.label")));
  REQUIRE(predicted.size() == part_labels[1].size());
  double correct = 0;
  for (std::size_t p = 0; p < predicted.size(); ++p)
    correct += predicted[p] == (part_labels[1][p] & 0xffff) ? 1 : 0;
  const double accuracy = correct / static_cast<double>(predicted.size());
  std::printf("accuracy %.4f\n", accuracy);
  CHECK(accuracy >= 0.75);
}

}  // namespace lacuna::test
