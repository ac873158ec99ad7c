const auto positions = given<Matrix<double>>();
const auto origin = given<std::array<double, 3>>();
const auto features = given<Matrix<float>>();
auto& network = given<nn::UNet<float>>();
