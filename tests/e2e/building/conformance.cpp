// Built with the shim headers and with the real ones. Every call must come out the same.
#include <torch/extension.h>

using torch::Tensor;
using Tensors = std::vector<Tensor>;

Tensors factories(Tensor x) {
  auto longs = torch::TensorOptions().dtype(torch::kInt64).device(torch::kCPU);
  return {torch::zeros({x.size(0), 2}, x.options()), torch::ones(x.sizes(), longs), at::full({2}, 2.5),
          torch::full({2}, 3), torch::full_like(x, true, torch::dtype(torch::kBool)), torch::arange(5),
          torch::zeros({}, torch::TensorOptions().device("cpu")), torch::zeros_like(x.t(), at::MemoryFormat::Contiguous),
          torch::ones({2}, torch::requires_grad()), torch::eye(2, x.dtype()), x.new_zeros({1, 3}),
          torch::empty({2, 3}, torch::kHalf).fill_(1), torch::linspace(0, 1, 3), torch::zeros(x.sizes().vec())};
}

Tensors literals(Tensor x) {
  return {torch::tensor(1.5f), torch::tensor(3, x.options()), torch::tensor({1, 2}), torch::tensor({0.1}, torch::kDouble),
          torch::tensor(x.sizes()), torch::tensor(std::vector<int>{300, 1}, torch::kByte),
          torch::tensor({2.0, 3.0}, torch::requires_grad())};
}

Tensor too_large() { return torch::tensor({300}, torch::kByte); }

std::tuple<Tensor, double> scaled(const Tensor& x, double by, std::optional<Tensor> bias, at::IntArrayRef sizes) {
  return {(bias ? x * by + *bias : x * by).reshape(sizes), by};
}

// The two builds share a process, so each names its own library.
#define NAMED_LIBRARY(kind, ...) kind(__VA_ARGS__)
NAMED_LIBRARY(TORCH_LIBRARY, CONFORMANCE_OPS, m) {
  m.def("inferred", &scaled);
  m.def("declared(Tensor x, float by, Tensor? bias=None, int[] sizes=[6]) -> (Tensor, float)");
  m.def("filled(Tensor(a!) x, int value) -> ()");
  m.impl("filled", torch::kCPU, [](Tensor& x, int64_t value) { x.fill_(value); });
  m.def("pieces(Tensor x) -> Tensor[]", factories);
}
NAMED_LIBRARY(TORCH_LIBRARY_IMPL, CONFORMANCE_OPS, CPU, m) { m.impl("declared", TORCH_FN(scaled)); }

Tensors operators(const Tensor& x) {
  auto y = x.clone();
  y += 1;
  y *= x;
  y[0] = 7;
  y[1][2] = x[0][0];
  return {y, -x, 2 - x, 3 / x, x / 2, 5 % x, x + x * 0.5f, 1 < x, x >= y, (x > 0) & ~(x > 1), x == 1LL};
}

Tensors methods(Tensor x) {
  auto [values, indices] = x.max(1);
  Tensors parts = x.chunk(2, -1);
  return {values, indices, parts.at(1), x.sum(), x.sum(0), x.sum({1, 0}, true), x.mean({-1}), x.var(0), x.std(1),
          x.view({-1}), x.t().contiguous(), x.permute({1, 0}), x.unsqueeze(0).expand({2, -1, -1}), x.slice(1, 1),
          x.narrow(1, 0, 2), x.to(torch::kDouble), x.to(indices.dtype()), x.to(x.device(), at::kInt), x.cpu(),
          x.toType(at::kBFloat16), x.clamp(0, 1), x.argmax(), x.masked_fill(x < 0, 9), x.flatten().cumsum(0)};
}

Tensors functions(Tensor x) {
  auto image = x.reshape({1, 1, 2, 3});
  return {torch::matmul(x, x.t()), torch::cat({x, x}, 1), at::stack(Tensors{x, x}), torch::softmax(x, -1),
          at::gelu(x), at::gelu(x, "tanh"), torch::conv2d(image, torch::ones({1, 1, 1, 2}), {}, 1, 1),
          at::layer_norm(x, {3}), at::mse_loss(x, x * 2), at::div(x, 2, "floor"), std::get<0>(torch::sort(x)),
          torch::where(x > 0, x, 0), relu(x), at::max_pool2d(image, {2, 2}), at::var(x, 1), torch::pow(x, 2)};
}

Tensors indexed(Tensor x) {
  using torch::indexing::None;
  using torch::indexing::Slice;
  auto y = x.clone();
  y.index({0, 1}) = x.sum();
  y.index_put_({1, Slice(None, None, 2)}, 9).index_put_({x < 0}, x.max());
  Slice tail;
  tail = Slice(x.size(1) - 2);
  std::vector<at::indexing::TensorIndex> list{at::indexing::Ellipsis, 0, None};
  list[1] = tail;
  return {y, x.index({-1}), x.index({"...", true}), x.index({x > 0}), x.index({torch::arange(2), x.size(0)}),
          x.index(list), x.clone().index_put_(list, 5), x.index({Slice(), Slice(1, -1)})};
}

Tensor seeded(Tensor x) { return torch::randn_like(x); }

std::vector<int64_t> facts(Tensor x) {
  return {x.dim(), x.numel(), x.size(-1), x.stride(0), x.is_contiguous(), x.is_cuda(), x.element_size(),
          x.storage_offset(), x.dtype() == torch::kFloat32, x.scalar_type() != at::kDouble, x.type().is_cuda(),
          x.device().is_cpu(), x.device() == torch::kCPU, x.get_device(), x.sizes() == x.t().sizes(),
          x.sizes().back(), Tensor().defined(), x[0][1].item<int>(), x.sum().item().toLong(),
          x.data<float>() == x.const_data_ptr<float>(), static_cast<int64_t>(sizeof(x))};
}

// Without the C++ forms of <stdlib.h> and <math.h>, these silently use int and double.
std::tuple<double, size_t> host_math() { return {abs(-1.5f), sizeof(sqrt(2.0f))}; }

double dispatched_sum(Tensor x) {
  double total = 0;
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "sum", [&] {
    auto rows = x.accessor<scalar_t, 2>();
    scalar_t sum = 0;
    for (const auto row : c10::irange(rows.size(0))) sum += rows[row][0] * rows[row][1] / scalar_t(3);
    total = static_cast<double>(sum);
  });
  return total;
}

Tensor doubled_in_parallel(Tensor x) {
  auto y = x.clone();
  float* values = y.data_ptr<float>();
  at::parallel_for(0, y.numel(), 1, [&](int64_t first, int64_t last) {
    for (; first < last; ++first) values[first] *= 2;
  });
  return y;
}

void fail(int how, Tensor x) {
  TORCH_CHECK(how != 0);
  TORCH_CHECK(how != 1, "shape ", x.sizes(), ' ', x.scalar_type(), " ", x.dtype(), " ", x.device(), " ", 1.5, true);
  TORCH_CHECK_VALUE(how != 2, std::string("value"));
  if (how == 3) throw std::invalid_argument("invalid");
  if (how == 4) throw std::out_of_range("range");
  if (how == 5) throw 5;
  if (how == 6) x.size(9);
  if (how == 7) x.data_ptr<double>();
  if (how == 8) AT_ERROR("error ", how);
  if (how == 9) throw std::bad_alloc();
  if (how == 10) x.accessor<float, 1>();
  if (how == 11) torch::matmul(x, x);
  if (how == 12) x.index({9});
  if (how == 13) at::indexing::Slice(0, 1, 0);
}

void warn() { TORCH_WARN("careful: ", 3); }

template <class T> T echo(T value) { return value; }
int64_t first_size(at::IntArrayRef sizes) { return sizes.at(0); }
Tensor& in_place(Tensor& x) { return x.zero_(); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.doc() = "conformance";
  m.def("factories", &factories).def("operators", &operators, "with a docstring");
  m.def("literals", literals).def("too_large", too_large);
  m.def("methods", methods);
  m.def("functions", functions);
  m.def("indexed", indexed);
  m.def("seeded", seeded);
  m.def("facts", facts);
  m.def("host_math", host_math);
  m.def("dispatched_sum", dispatched_sum);
  m.def("doubled_in_parallel", doubled_in_parallel);
  m.def("fail", fail);
  m.def("fail_wrapped", torch::wrap_pybind_function(fail));
  m.def("warn", torch::wrap_pybind_function(warn));
  m.def("in_place", in_place);
  m.def("echo_int", echo<int>);
  m.def("echo_size", echo<size_t>);
  m.def("echo_float", echo<float>);
  m.def("echo_bool", echo<bool>);
  m.def("echo_string", echo<std::string>);
  m.def("echo_tensor", echo<Tensor>);
  m.def("echo_scalar", echo<at::Scalar>);
  m.def("echo_optional", echo<c10::optional<Tensor>>);
  m.def("echo_vector", echo<std::vector<int64_t>>);
  m.def("echo_tuple", echo<std::tuple<int, double>>);
  m.def("echo_sizes", first_size);
  m.def("keywords", [](int a, double b, std::optional<int> c) { return a + b + c.value_or(100); }, py::arg("a"),
        py::arg("b") = 0.5, py::arg("c") = std::nullopt);
}
