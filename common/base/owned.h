#pragma once

#include <memory>

namespace drover {

// Wraps a pointer from a C library in a unique_ptr that frees it with `release`.
template <typename T, typename Result>
std::unique_ptr<T, Result (*)(T*)> Own(T* pointer, Result (*release)(T*)) {
  return {pointer, release};
}

}  // namespace drover
