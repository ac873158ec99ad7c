#pragma once

#include <lacuna/config.hpp>
#include <lacuna/coords/coordinate_set.hpp>
#include <lacuna/coords/coordinate_table.hpp>
#include <lacuna/coords/geometry.hpp>
#include <lacuna/coords/kernel_map.hpp>
#include <lacuna/core/error.hpp>
#include <lacuna/core/memory.hpp>
#include <lacuna/core/scalar.hpp>
#include <lacuna/kernels/kernel.hpp>
#include <lacuna/ops/batch.hpp>
#include <lacuna/ops/convolution.hpp>
#include <lacuna/ops/dense.hpp>
#include <lacuna/ops/elementwise.hpp>
#include <lacuna/ops/random.hpp>
#include <lacuna/ops/sparse_tensor.hpp>
