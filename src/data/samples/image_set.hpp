#pragma once

#include <mutex>

#include "data/samples/file_list.hpp"
#include "data/samples/pixel_input.hpp"

namespace tg {

/// Image files as values of one input, decoded when they are asked for. Safe to use from several
/// threads.
class ImageSet {
 public:
  /// The first images, as far as they fit into `cache_bytes` once resized, are decoded only once.
  /// Nothing is evicted: readers go round and round, so the oldest image is the next one needed.
  ImageSet(FileList files, const TensorType& type, const Preprocessing& preprocessing,
           int64_t cache_bytes);

  const FileList& files() const { return files_; }
  const PixelInput& input() const { return input_; }
  Tensor at(int64_t index) const;
  Framing placement(int64_t index) const;

 private:
  FileList files_;
  Preprocessing preprocessing_;
  PixelInput input_;
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const Image>> cache_;
  mutable int64_t cache_room_;
};

}  // namespace tg
