const auto own_cells = given<Matrix<std::int32_t>>();
const auto own_values = given<Matrix<float>>();
auto& network = given<nn::UNet<float>>();
const auto x = given<SparseTensor<float>>();
const auto with_ghosts = given<SparseTensor<float>>();
const auto is_owned = given<Vector<std::uint8_t>>();
const auto options = given<SetOptions>();
