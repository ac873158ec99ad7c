auto& network = given<nn::UNet<float>>();
