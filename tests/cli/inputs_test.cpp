#include "cli/frame_files.hpp"

namespace lacuna::test {

TEST_CASE("infer takes shared cells, own cells, lists and four axes") {
  check_infer_on_any_network(0);
}

TEST_CASE("infer keeps the periodic axes of a chain of convolutions") {
  const FrameFiles files;
  nn::SubMConv3D<float> layer(1, 1);
  const auto ring = [](int extent) {
    return make_tensor(on_x({0, 1, extent - 1}), {1, 2, 4}, {Domain::periodic({extent, 3, 3})});
  };
  save_traced<float>(files.path("net"), layer, {ring(4)});
  files.check_infer(layer, {ring(4)}, "--feature=f0 --indice=i0", 0);
  files.check_infer(layer, {ring(6)}, "--feature=f0 --indice=i0 --grid_size=6,3,3", 0);
}

TEST_CASE("calibrate takes several inputs, lists and four axes") {
  const FrameFiles files;
  const auto calibrate = [&](const std::string& flags) {
    const Outcome outcome = run_program(files, "calibrate --onnx=plain --out=net " + flags);
    INFO(outcome.text);
    CHECK(outcome.status == 0);
  };
  GatedUNet<float> unet;
  const auto frame = UNetFrame(2, 300, 2, true).tensors<float>();
  save_onnx(files.path("plain"), traced_unet(unet, true));
  files.write_frame(frame);
  calibrate("--feature=f0,f1,f0,f1 --indice=i0,i0");
  CHECK(load_onnx(files.path("net")).has_ranges());
  files.check_infer(unet, frame, "--feature=f0,f1 --indice=i0 --int8", 0, 4.0 / 127);

  SpaceTime<float> space_time;
  save_traced(files.path("plain"), space_time, space_time_inputs<float>(6));
  files.write_frame(space_time_inputs<float>(20));
  calibrate("--feature=f0,f1,f2 --indice=i0");
  files.check_infer(space_time, space_time_inputs<float>(9), "--feature=f0,f1,f2 --indice=i0", 0);
}

TEST_CASE("infer names what does not fit a model's inputs, and info lists them") {
  const FrameFiles files;
  const auto refusal = [&](const std::string& flags) {
    const Outcome outcome = run_program(files, "infer --onnx=net " + flags);
    CHECK(outcome.status != 0);
    return outcome.text;
  };
  SpaceTime<float> space_time;
  save_traced(files.path("net"), space_time, space_time_inputs<float>(6));
  files.write_frame(space_time_inputs<float>(20));
  CHECK_THAT(refusal("--feature=f0,f1 --indice=i0"), mentions("expected 3 and 1 for each frame"));
  CHECK_THAT(refusal("--feature=f0,f1,f2 --indice=i2"), mentions("expected indices [N, 5]"));
  CHECK_THAT(refusal("--feature=f0,f1,f2 --indice=i0 --grid_size=4,4,4"), mentions("expected 4"));
  CHECK_THAT(refusal("--feature=f0,f1,f2 --indice=i0 --grid_size=4,4,4,2"),
             mentions("row 12, (0, 0, 1, 0, 2), is outside"));
  files.write_matrix("i1", std::vector<std::int32_t>(100), 5);
  CHECK_THAT(refusal("--feature=f0,f1,f2 --indice=i0,i1"), mentions("i1 has other rows than i0"));
  CHECK_THAT(run_program(files, "info net --json").text,
             mentions(R"({"boundary":"periodic","extent":4}],"is_list":false,"cells_of":0})") &&
                 mentions(R"("domain":null,"is_list":true)"));

  TwoLevels<float> levels;
  save_traced(files.path("net"), levels, two_levels_inputs<float>(8));
  CHECK_THAT(refusal("--feature=f0,f1 --indice=i0,i1 --grid_size=8,8,8"),
             mentions("expected 6: those of each input"));
  CHECK_THAT(refusal("--feature=f0,f1"), mentions("expected either --feature and --indice"));
}

}  // namespace lacuna::test
