const auto coordinates = given<Matrix<std::int32_t>>();
const auto features = given<Matrix<float>>();
const auto input = given<SparseTensor<float>>();
