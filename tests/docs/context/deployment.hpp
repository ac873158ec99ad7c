const auto cells = given<Matrix<std::int32_t>>();
const auto features = given<Matrix<lacuna::half>>();
auto& network = given<nn::Module<float>&>();
const auto example = given<SparseTensor<float>>();
const auto residual = given<SparseTensor<float>>();
const auto points = given<Matrix<double>>();
