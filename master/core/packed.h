#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

namespace drover::core {

// Holds a protobuf message, and can keep it serialized while it is not in use, which takes a tenth
// of the memory. Any access parses it again. Not thread-safe, even if const.
template <typename Message>
class Packed {
 public:
  Packed() = default;
  explicit Packed(Message message) : message_(std::make_unique<Message>(std::move(message))) {}

  Packed& operator=(Message message) {
    message_ = std::make_unique<Message>(std::move(message));
    bytes_.reset();
    return *this;
  }

  Message& operator*() { return Unpack(); }
  const Message& operator*() const { return Unpack(); }
  Message* operator->() { return &Unpack(); }
  const Message* operator->() const { return &Unpack(); }

  // Returns a copy, and leaves it packed if it is.
  Message Copy() const { return message_ ? *message_ : Parse(); }

  // Invalidates references to the message.
  void Pack() {
    if (!message_) return;
    const auto size = static_cast<Size>(message_->ByteSizeLong());
    bytes_ = std::make_unique_for_overwrite<Bytes>(sizeof size + size);
    std::memcpy(bytes_.get(), &size, sizeof size);
    message_->SerializeWithCachedSizesToArray(bytes_.get() + sizeof size);
    message_.reset();
  }

 private:
  using Size = int32_t;
  using Bytes = uint8_t[];  // NOLINT(*-avoid-c-arrays): a vector takes three times the room.

  Message Parse() const {
    Size size = 0;
    std::memcpy(&size, bytes_.get(), sizeof size);
    Message message;
    if (!message.ParseFromArray(bytes_.get() + sizeof size, size)) std::abort();
    return message;
  }

  Message& Unpack() const {
    if (!message_) {
      message_ = std::make_unique<Message>(Parse());
      bytes_.reset();
    }
    return *message_;
  }

  // Exactly one is set once it has a value. The bytes follow their length.
  mutable std::unique_ptr<Message> message_;
  mutable std::unique_ptr<Bytes> bytes_;
};

}  // namespace drover::core
