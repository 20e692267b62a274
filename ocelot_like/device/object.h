#pragma once

#include <memory>
#include <unordered_map>

#include "ocelot_like/device/failure.h"

namespace cudaemu::device {

class Context;

/// What the program holds in place of an object. None is used twice, so a stale one is always recognised.
struct Handle {
  void* value = nullptr;

  template <class T>
  operator T*() const {  // It stands for any of CUDA's handle types.
    return static_cast<T*>(value);
  }
};

/// Something that the program can name: a stream, an event, a graph...
class Object : public std::enable_shared_from_this<Object> {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object();

  /// Valid while the object lives, or until `retire`.
  Handle handle();
  /// Gives the handle, and keeps the object alive until `retire`, or until its owner is reset.
  Handle publish(const Context* owner = nullptr);
  /// In place of `publish`, for an object that the program names by an address of some other origin.
  void publishAs(void* address, const Context* owner = nullptr);
  /// Undoes `publish`, but leaves the handle valid. This and `retire` may destroy the object.
  void disown();
  void retire();

  static std::shared_ptr<Object> find(const void* handle);
  static void retireAllOf(const Context& owner);

 private:
  Handle handle_;
};

struct HandleTable {
  struct Entry {
    Object* object;
    std::shared_ptr<Object> kept{};
    const Context* owner = nullptr;
  };

  std::unordered_map<const void*, Entry> entries;
  uintptr_t last = 0x1fe0'0000'0000;  ///< Nothing is mapped here, so no handle equals the address of anything.
};

/// Null if the handle is stale, foreign or of another type.
template <class T>
std::shared_ptr<T> tryFind(const void* handle) {
  return std::dynamic_pointer_cast<T>(Object::find(handle));
}

template <class T>
std::shared_ptr<T> find(const void* handle, cudaError_t error = cudaErrorInvalidResourceHandle) {
  std::shared_ptr<T> object = tryFind<T>(handle);
  require(object != nullptr, error);
  return object;
}

template <class T>
std::shared_ptr<T> share(T& object) {
  return std::static_pointer_cast<T>(object.shared_from_this());
}

}  // namespace cudaemu::device
