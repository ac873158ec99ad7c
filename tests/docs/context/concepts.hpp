const auto cells = given<Matrix<std::int32_t>>();
const auto features = given<Matrix<float>>();
const auto weights = given<Weights<float>>();
