const auto cells = given<Matrix<std::int32_t>>();
const auto values = given<Matrix<float>>();
const auto weights = given<Weights<float>>();
const auto labels = given<Vector<std::int32_t>>();
