const auto cells = given<Matrix<std::int32_t>>();
const auto features = given<Matrix<lacuna::half>>();
