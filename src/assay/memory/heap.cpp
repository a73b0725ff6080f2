// Makes torch allocate from memory that another process can map, so that the referee reads a worker's
// outputs where they lie and no copy disturbs the clock.
//
// The library is loaded before torch and so takes the place of its lowest allocation functions: two in
// libc10 for the host, and cudaMalloc and cudaFree below the caching allocator for the device. They pass
// everything on until sharing is switched on. No header of torch or CUDA is needed.

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <mutex>
#include <set>
#include <utility>

namespace {

using Address = std::uint64_t;

constexpr std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

void* find_symbol(std::initializer_list<const char*> libraries, const char* name) {
  for (const char* library : libraries) {
    if (void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD)) return dlsym(handle, name);
  }
  return nullptr;
}

template <class... Arguments>
int call(void* function, Arguments... arguments) {
  constexpr int kNotFound = 500;
  return function ? reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) : kNotFound;
}

#define LOOKED_UP(name, ...)                                  \
  [] {                                                        \
    static void* function = find_symbol({__VA_ARGS__}, name); \
    return function;                                          \
  }()
#define DRIVER(name, ...) call(LOOKED_UP(#name, "libcuda.so.1"), __VA_ARGS__)
#define RUNTIME(name) LOOKED_UP(#name, "libcudart.so.13", "libcudart.so.12", "libcudart.so.14")

// Best fit over one shared mapping. Freed pages stay resident, so a steady loop takes no page faults.
class HostHeap {
 public:
  HostHeap(Address base, std::size_t size) : base_(base), size_(size) { add_hole(base, size); }

  bool holds(Address address) const { return address - base_ < size_; }

  Address allocate(std::size_t size) {
    if (size > size_) return 0;
    size = round_up(size, kAlignment) + kAlignment;  // a small overrun spoils no other tensor
    std::lock_guard<std::mutex> guard(mutex_);
    auto fit = holes_by_size_.lower_bound({size, 0});
    if (fit == holes_by_size_.end()) return 0;
    auto [room, address] = *fit;
    remove_hole(address, room);
    if (room > size) add_hole(address + size, room - size);
    used_[address] = size;
    used_bytes_ += size;
    if (used_bytes_ > peak_bytes_) peak_bytes_ = used_bytes_;
    return address;
  }

  void release(Address address) {
    std::lock_guard<std::mutex> guard(mutex_);
    std::size_t size = used_.extract(address).mapped();
    used_bytes_ -= size;
    if (auto next = holes_.find(address + size); next != holes_.end()) {
      size += next->second;
      remove_hole(next->first, next->second);
    }
    if (auto previous = holes_.lower_bound(address); previous != holes_.begin()) {
      if (--previous; previous->first + previous->second == address) {
        address = previous->first;
        size += previous->second;
        remove_hole(previous->first, previous->second);
      }
    }
    add_hole(address, size);
  }

  // Returns the most bytes in use since the last time, and starts again from those in use now.
  std::size_t take_peak() {
    std::lock_guard<std::mutex> guard(mutex_);
    return std::exchange(peak_bytes_, used_bytes_);
  }

 private:
  static constexpr std::size_t kAlignment = 256;

  void add_hole(Address address, std::size_t size) {
    holes_[address] = size;
    holes_by_size_.insert({size, address});
  }

  void remove_hole(Address address, std::size_t size) {
    holes_.erase(address);
    holes_by_size_.erase({size, address});
  }

  const Address base_;
  const std::size_t size_;
  std::size_t used_bytes_ = 0, peak_bytes_ = 0;
  std::mutex mutex_;
  std::map<Address, std::size_t> used_, holes_;
  std::set<std::pair<std::size_t, Address>> holes_by_size_;
};

HostHeap* host_heap = nullptr;
std::atomic<bool> host_exhausted{false};
bool in_forked_child = false;  // which shares the pages but not the book-keeping

// The driver's CUmemAllocationProp and CUmemAccessDesc, for memory on the first device.
struct AllocationProperties {
  int pinned = 1, exported_as_descriptor = 1, on_device = 1, device = 0;
  void* reserved[2] = {};
};
struct AccessDescription {
  int on_device = 1, device = 0, read_and_write = 3;
};

constexpr std::size_t kDevicePage = 2 << 20;

struct Segment {
  std::uint64_t serial, base, size, handle;
};

std::atomic<bool> sharing_device{false};
std::mutex segments_mutex;
std::uint64_t last_serial = 0;
auto& segments = *new std::map<Address, Segment>;  // never destroyed: torch frees memory during exit

// Takes over the handle. Both neighbours stay unmapped, so that an access past either end faults.
int map_segment(std::uint64_t handle, std::size_t size, Segment* segment) {
  const std::size_t span = size + 2 * kDevicePage;
  const AccessDescription access;
  Address reserved = 0;
  int error = DRIVER(cuMemAddressReserve, &reserved, span, kDevicePage, Address{0}, 0ULL);
  const Address base = reserved + kDevicePage;
  if (!error && !(error = DRIVER(cuMemMap, base, size, std::size_t{0}, handle, 0ULL))) {
    if ((error = DRIVER(cuMemSetAccess, base, size, &access, std::size_t{1}))) DRIVER(cuMemUnmap, base, size);
  }
  if (error) {
    if (reserved) DRIVER(cuMemAddressFree, reserved, span);
    DRIVER(cuMemRelease, handle);
    return error;
  }
  std::lock_guard<std::mutex> guard(segments_mutex);
  *segment = segments[base] = Segment{++last_serial, base, size, handle};
  return 0;
}

}  // namespace

extern "C" {

// Read by builds that hold several mutants. It is here because every library can see this one.
int mutation_selector = 0;

// Those that return an int return the driver's error code.

int assay_device_create(std::size_t size, Segment* segment) {
  const AllocationProperties properties;
  std::uint64_t handle;
  size = round_up(size, kDevicePage);
  if (int error = DRIVER(cuMemCreate, &handle, size, &properties, 0ULL)) return error;
  return map_segment(handle, size, segment);
}

int assay_device_import(std::intptr_t descriptor, std::size_t size, Segment* segment) {
  std::uint64_t handle;
  if (int error = DRIVER(cuMemImportFromShareableHandle, &handle, descriptor, 1)) return error;
  return map_segment(handle, size, segment);
}

int assay_device_export(const Segment* segment, int* descriptor) {
  return DRIVER(cuMemExportToShareableHandle, descriptor, segment->handle, 1, 0ULL);
}

bool assay_device_find(Address address, Segment* segment) {
  std::lock_guard<std::mutex> guard(segments_mutex);
  auto found = segments.upper_bound(address);
  if (found == segments.begin() || address - (--found)->first >= found->second.size) return false;
  *segment = found->second;
  return true;
}

int assay_device_release(const Segment* segment) {
  const int error = call(RUNTIME(cudaDeviceSynchronize));  // as cudaFree does: a kernel may still use it
  {
    std::lock_guard<std::mutex> guard(segments_mutex);
    segments.erase(segment->base);
  }
  DRIVER(cuMemUnmap, segment->base, segment->size);
  DRIVER(cuMemAddressFree, segment->base - kDevicePage, segment->size + 2 * kDevicePage);
  DRIVER(cuMemRelease, segment->handle);
  return error;
}

void assay_device_share() { sharing_device = true; }

int cudaMalloc(void** pointer, std::size_t size) {
  // torch asks for whole pages. Other sizes are a kernel author's own, and stay as quick as they were.
  Segment segment;
  if (sharing_device && size && size % kDevicePage == 0 && !assay_device_create(size, &segment)) {
    *pointer = reinterpret_cast<void*>(segment.base);
    return 0;
  }
  return call(RUNTIME(cudaMalloc), pointer, size);
}

int cudaFree(void* pointer) {
  Segment segment;
  const auto address = reinterpret_cast<Address>(pointer);
  if (sharing_device && assay_device_find(address, &segment) && segment.base == address) {
    return assay_device_release(&segment);
  }
  return call(RUNTIME(cudaFree), pointer);
}

// Maps the file between two ranges that fault. Returns 0 on failure.
Address assay_host_map(int descriptor, std::size_t size, std::size_t guard) {
  void* span = mmap(nullptr, size + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (span == MAP_FAILED) return 0;
  void* base = static_cast<char*>(span) + guard;
  if (mmap(base, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor, 0) == MAP_FAILED) {
    munmap(span, size + 2 * guard);
    return 0;
  }
  return reinterpret_cast<Address>(base);
}

void assay_host_unmap(Address base, std::size_t size, std::size_t guard) {
  munmap(reinterpret_cast<void*>(base - guard), size + 2 * guard);
}

void assay_host_share(Address base, std::size_t size) {
  host_heap = new HostHeap(base, size);
  pthread_atfork(nullptr, nullptr, [] { in_forked_child = true; });
}

Address assay_host_allocate(std::size_t size) { return host_heap->allocate(size); }

void assay_host_release(Address address) { host_heap->release(address); }

std::size_t assay_host_take_peak() { return host_heap ? host_heap->take_peak() : 0; }

// torch raises a plain RuntimeError when host memory runs out.
bool assay_host_exhausted() { return host_exhausted; }

}  // extern "C"

namespace c10 {

void* alloc_cpu(std::size_t size) {
  if (host_heap && size && !in_forked_child) {
    if (Address address = host_heap->allocate(size)) return reinterpret_cast<void*>(address);
    host_exhausted = true;
  }
  return reinterpret_cast<void* (*)(std::size_t)>(LOOKED_UP("_ZN3c109alloc_cpuEm", "libc10.so"))(size);
}

void free_cpu(void* pointer) {
  const auto address = reinterpret_cast<Address>(pointer);
  if (!host_heap || !host_heap->holds(address)) {
    reinterpret_cast<void (*)(void*)>(LOOKED_UP("_ZN3c108free_cpuEPv", "libc10.so"))(pointer);
  } else if (!in_forked_child) {
    host_heap->release(address);
  }
}

}  // namespace c10
