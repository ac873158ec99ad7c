const auto batches = given<std::vector<std::pair<SparseTensor<float>, Vector<std::int32_t>>>>();
auto& network = given<nn::UNet<float>>();
auto& optimizer = given<nn::AdamW<float>>();
const auto x = given<Variable<float>>();
const auto target = given<Variable<float>>();
const auto path = given<std::string>();
const auto lidar = given<Variable<float>>();
const auto camera = given<Variable<float>>();
