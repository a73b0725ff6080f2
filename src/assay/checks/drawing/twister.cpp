// Moves the state of MT19937, torch's generator on the CPU, past numbers without drawing them.

#include <algorithm>
#include <cstdint>

// Without -O3, g++ does not vectorise these loops, and they take five times as long.
extern "C" __attribute__((optimize("O3"))) void assay_twister_skip(std::uint64_t* words, std::uint64_t rounds) {
  constexpr int kSize = 624, kMiddle = 397;
  std::uint32_t state[kSize + 1];
  std::copy_n(words, kSize, state);
  const auto twisted = [&](int at) {
    const std::uint32_t mixed = (state[at] & 0x80000000u) | (state[at + 1] & 0x7fffffffu);
    return (mixed >> 1) ^ (-(mixed & 1) & 0x9908b0dfu);
  };
  while (rounds--) {
    for (int at = 0; at < kSize - kMiddle; ++at) state[at] = state[at + kMiddle] ^ twisted(at);
    state[kSize] = state[0];
    for (int at = kSize - kMiddle; at < kSize; ++at) state[at] = state[at + kMiddle - kSize] ^ twisted(at);
  }
  std::copy_n(state, kSize, words);
}
