const auto phi = given<SparseTensor<double>>();
const auto u = given<SparseTensor<double>>();
const auto coarse = given<SparseTensor<double>>();
const auto fine = given<SparseTensor<double>>();
const auto blur = given<Weights<float>>();
const auto start = given<double>();
const auto voxel_size = given<std::array<double, 3>>();
const auto origin = given<std::array<double, 3>>();
