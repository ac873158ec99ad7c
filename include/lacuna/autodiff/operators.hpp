#pragma once

#include <lacuna/autodiff/operations.hpp>
#include <lacuna/ops/algebra.hpp>

/// add(), subtract(), multiply() and scale(), on the instance of the first Variable that has one.
namespace lacuna {

template <class T, class Device>
Variable<T, Device> operator+(const Variable<T, Device>& a, const Variable<T, Device>& b) {
  return add((a.has_instance() ? a : b).instance(), a, b);
}

template <class T, class Device>
Variable<T, Device> operator-(const Variable<T, Device>& a, const Variable<T, Device>& b) {
  return subtract((a.has_instance() ? a : b).instance(), a, b);
}

template <class T, class Device>
Variable<T, Device> operator*(const Variable<T, Device>& a, const Variable<T, Device>& b) {
  return multiply((a.has_instance() ? a : b).instance(), a, b);
}

template <class T, class Device>
Variable<T, Device> operator*(const Variable<T, Device>& x, double factor) {
  return scale(x.instance(), x, factor);
}

template <class T, class Device>
Variable<T, Device> operator*(double factor, const Variable<T, Device>& x) {
  return x * factor;
}

template <class T, class Device>
Variable<T, Device> operator-(const Variable<T, Device>& x) {
  return x * -1.0;
}

}  // namespace lacuna
