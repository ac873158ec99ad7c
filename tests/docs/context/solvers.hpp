const auto phi = given<SparseTensor<double>>();
const auto u = given<SparseTensor<double>>();
const auto voxel_size = given<std::array<double, 3>>();
const auto origin = given<std::array<double, 3>>();
