const auto own_cells = given<Matrix<std::int32_t>>();
const auto own_values = given<Matrix<float>>();
auto& network = given<nn::UNet<float>>();
