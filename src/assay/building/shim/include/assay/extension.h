// The shim for <torch/extension.h>.
#ifndef ASSAY_EXTENSION_H
#define ASSAY_EXTENSION_H

#include <assay/types.h>

#ifdef ASSAY_WITH_BINDING
#include <assay/binding.h>
#else
namespace pybind11 {}
namespace py = pybind11;
#endif

#ifdef ASSAY_WITH_PARALLEL
#include <ATen/Parallel.h>
#endif

#endif
