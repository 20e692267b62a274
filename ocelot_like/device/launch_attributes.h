#pragma once

#include "ocelot_like/device/work.h"

// The attributes that launches, streams and kernel nodes share.

namespace cudaemu::device {

inline constexpr int kLeastPriority = 0;
inline constexpr int kGreatestPriority = -5;

enum AttributeHolder : uint8_t { kOfLaunch = 1, kOfStream = 2, kOfNode = 4 };

/// Fails unless the holder can have that attribute.
void requireAttribute(AttributeHolder holder, cudaLaunchAttributeID id);
/// Likewise, with that value.
void requireAttribute(AttributeHolder holder, cudaLaunchAttributeID id, const cudaLaunchAttributeValue& value);

/// The attribute's value, which is all zeros unless it has been set.
cudaLaunchAttributeValue valueIn(const LaunchAttributes& attributes, cudaLaunchAttributeID id);

/// A captured launch takes from its stream what it does not say itself.
void inheritAttributes(LaunchAttributes& launch, const LaunchAttributes& stream);

}  // namespace cudaemu::device
