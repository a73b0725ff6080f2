// The arguments of Tensor::index. The shim runtime compiles their constructors from torch's own text.
#ifndef ASSAY_INDEXING_H
#define ASSAY_INDEXING_H

namespace at::indexing {

constexpr std::nullopt_t None = std::nullopt;

struct EllipsisIndexType final {
  EllipsisIndexType() = default;
};
extern const EllipsisIndexType Ellipsis;

struct Slice final {
  Slice(std::optional<SymInt> start = None, std::optional<SymInt> stop = None, std::optional<SymInt> step = None);
  Slice(const Slice& other);
  Slice& operator=(const Slice& other);
  ~Slice();

 private:
  alignas(8) char bytes_[24];
};

struct TensorIndex final {
  TensorIndex(std::nullopt_t);
  TensorIndex(EllipsisIndexType);
  TensorIndex(const char* ellipsis);
  TensorIndex(SymInt position);
  TensorIndex(int64_t position);
  TensorIndex(int position);
  template <class T, class = std::enable_if_t<std::is_same_v<bool, T>>> TensorIndex(T keep);
  TensorIndex(Slice slice);
  TensorIndex(Tensor positions);
  TensorIndex(const TensorIndex& other);
  TensorIndex& operator=(const TensorIndex& other);
  ~TensorIndex();

 private:
  alignas(8) char bytes_[56];
};

}  // namespace at::indexing

#endif
