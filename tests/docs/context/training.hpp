const auto batches = given<std::vector<std::pair<SparseTensor<float>, Vector<std::int32_t>>>>();
auto& network = given<nn::UNet<float>>();
auto& optimizer = given<nn::AdamW<float>>();
const auto x = given<Variable<float>>();
const auto target = given<Variable<float>>();
const auto path = given<std::string>();
const auto lidar = given<Variable<float>>();
const auto camera = given<Variable<float>>();
const auto cells = given<Matrix<std::int32_t>>();
const auto features = given<Matrix<float>>();
const auto targets = given<Matrix<float>>();
const auto scans =
    given<std::vector<std::tuple<Matrix<std::int32_t>, Matrix<float>, Vector<std::int32_t>>>>();
