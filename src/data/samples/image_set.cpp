#include "data/samples/image_set.hpp"

namespace tg {

ImageSet::ImageSet(FileList files, const TensorType& type, const Preprocessing& preprocessing,
                   int64_t cache_bytes)
    : files_(std::move(files)),
      preprocessing_(preprocessing),
      input_(type, preprocessing),
      cache_(files_.count()),
      cache_room_(cache_bytes) {}

Tensor ImageSet::at(int64_t index) const {
  std::shared_ptr<const Image> image;
  {
    const std::lock_guard lock(mutex_);
    image = cache_[index];
  }
  if (!image) {
    const ImageLayout& layout = input_.layout();
    const Image picture = read_image(files_.path(index), static_cast<int>(layout.channels));
    image = std::make_shared<const Image>(
        resize(picture, place(picture.size, layout.size, preprocessing_), preprocessing_.pad));
    const std::lock_guard lock(mutex_);
    if (!cache_[index] && std::ssize(image->bytes) <= cache_room_) {
      cache_room_ -= std::ssize(image->bytes);
      cache_[index] = image;
    }
  }
  return input_.convert(*image);
}

Framing ImageSet::placement(int64_t index) const {
  return place(read_image_size(files_.path(index)), input_.layout().size, preprocessing_);
}

}  // namespace tg
