// The C calls that differentiate and train a model.

#include "capi/model.hpp"

namespace lacuna::detail {
namespace {

/// For a call that involves no other rank. `body` takes the Trainer and the CModel.
template <class Body>
int trainer_status(const char* operation, lacuna_model* handle, const Body& body) {
  return status_of([&] {
    CModel& model = CModel::of(operation, handle);
    body(model.network.trainer(operation, model.exec()), model);
  });
}

int use_optimizer(const char* operation, lacuna_model* handle, double learning_rate,
                  double weight_decay, double max_gradient_norm, const UpdateRule& rule) {
  return trainer_status(operation, handle, [&](Trainer& trainer, const CModel& model) {
    trainer.use_optimizer(model.exec(), {learning_rate, weight_decay, {}, max_gradient_norm}, rule);
  });
}

int pull_back(const char* operation, lacuna_model* handle, int input_count,
              const lacuna_array* inputs, int output_count, const lacuna_array* upstream,
              int gradient_count, const lacuna_array* gradients, bool reaches_parameters) {
  return collective_status(operation, handle, [&](CModel& model) {
    Trainer& trainer = model.network.trainer(operation, model.exec());
    const auto frame = model.frame(operation, input_count, inputs);
    const ArrayRefs seeds = checked_arrays(operation, "upstream gradient", output_count, upstream,
                                           model.network.output_count());
    const ArrayRefs results =
        gradient_count == 0 && reaches_parameters
            ? ArrayRefs(input_count)
            : checked_arrays(operation, "gradient", gradient_count, gradients, input_count);
    trainer.pull_back(operation, model.exec(), frame, seeds, results, reaches_parameters);
  });
}

}  // namespace
}  // namespace lacuna::detail

using namespace lacuna;
using namespace lacuna::detail;

int lacuna_use_sgd(lacuna_model* model, double learning_rate, double momentum, double weight_decay,
                   double max_gradient_norm) {
  return use_optimizer("use_sgd", model, learning_rate, weight_decay, max_gradient_norm,
                       {UpdateRule::Kind::sgd, momentum, 0, 0});
}

int lacuna_use_adamw(lacuna_model* model, double learning_rate, double beta1, double beta2,
                     double epsilon, double weight_decay, double max_gradient_norm) {
  return use_optimizer("use_adamw", model, learning_rate, weight_decay, max_gradient_norm,
                       {UpdateRule::Kind::adamw, beta1, beta2, epsilon});
}

int lacuna_set_learning_rate(lacuna_model* model, double learning_rate) {
  constexpr const char* name = "set_learning_rate";
  return trainer_status(name, model, [&](Trainer& trainer, const CModel& /*own*/) {
    trainer.set_learning_rate(name, learning_rate);
  });
}

int lacuna_step_count(const lacuna_model* model, std::int64_t* steps) {
  constexpr const char* name = "step_count";
  return status_of([&] {
    given(name, "a place for the count", steps) = CModel::of(name, model).network.steps();
  });
}

int lacuna_set_loss(lacuna_model* model, int output, int loss, double weight) {
  constexpr const char* name = "set_loss";
  return trainer_status(name, model, [&](Trainer& trainer, const CModel& own) {
    own.check_output(name, output);
    trainer.set_loss(name, output, loss, weight);
  });
}

int lacuna_train_step(lacuna_model* model, int input_count, const lacuna_array* inputs,
                      int output_count, const lacuna_array* targets, double* loss) {
  constexpr const char* name = "train_step";
  return collective_status(name, model, [&](CModel& own) {
    Trainer& trainer = own.network.trainer(name, own.exec());
    const auto frame = own.frame(name, input_count, inputs);
    const double before = trainer.train_step(
        name, own.exec(), frame,
        checked_arrays(name, "target", output_count, targets, own.network.output_count()));
    if (loss != nullptr) *loss = before;
  });
}

int lacuna_vjp(lacuna_model* model, int input_count, const lacuna_array* inputs, int output_count,
               const lacuna_array* upstream, int gradient_count, const lacuna_array* gradients) {
  return pull_back("vjp", model, input_count, inputs, output_count, upstream, gradient_count,
                   gradients, false);
}

int lacuna_backward(lacuna_model* model, int input_count, const lacuna_array* inputs,
                    int output_count, const lacuna_array* upstream, int gradient_count,
                    const lacuna_array* gradients) {
  return pull_back("backward", model, input_count, inputs, output_count, upstream, gradient_count,
                   gradients, true);
}

int lacuna_optimizer_step(lacuna_model* model) {
  constexpr const char* name = "optimizer_step";
  return collective_status(name, model, [&](CModel& own) {
    own.network.trainer(name, own.exec()).step(name, own.exec());
  });
}
