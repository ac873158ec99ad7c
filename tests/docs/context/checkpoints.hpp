auto& network = given<nn::UNet<float>>();
auto& optimizer = given<nn::AdamW<float>>();
const auto x = given<SparseTensor<float>>();
auto saved = given<Checkpoint>();
const auto ranks = given<Communicator>();
const auto other_ranks = given<Communicator>();
