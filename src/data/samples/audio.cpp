#include "data/samples/audio.hpp"

#include <sndfile.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <numeric>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/poll.hpp"
#include "base/text.hpp"
#include "graph/ops/convert.hpp"

namespace tg {
namespace {

/// Lets libsndfile read from memory.
struct SoundSource {
  ByteSpan bytes;
  sf_count_t position = 0;

  static SoundSource& of(void* self) { return *static_cast<SoundSource*>(self); }
  static sf_count_t size(void* self) { return std::ssize(of(self).bytes); }
  static sf_count_t tell(void* self) { return of(self).position; }

  static sf_count_t seek(sf_count_t offset, int whence, void* self) {
    const sf_count_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? tell(self) : size(self);
    return of(self).position = from + std::clamp(offset, -from, size(self) - from);
  }

  static sf_count_t read(void* to, sf_count_t count, void* self) {
    count = std::clamp<sf_count_t>(count, 0, size(self) - tell(self));
    std::memcpy(to, of(self).bytes.data() + tell(self), count);
    of(self).position += count;
    return count;
  }
};

/// Plain int16 gets the usual 16-bit samples.
Tensor frames_as(std::span<const float> numbers, TensorType type) {
  const Tensor frames = Tensor::zeros(type);
  if (!type.quant && !is_float(type.dtype)) type.quant = Quantisation::per_tensor(0x1p-15F, 0);
  ops::store_reals(numbers, {type, frames.storage});
  return frames;
}

}  // namespace

bool has_wav_ending(std::string_view name) { return ending_of(name) == ".wav"; }

bool is_wav(ByteSpan start) { return start.size() >= 12 && as_text(start).substr(8, 4) == "WAVE"; }

Sound decode_wav(ByteSpan file, int64_t most) {
  // libsndfile would also try its other decoders on the bytes.
  if (!is_wav(file)) bad_input("is {}", file.empty() ? "empty" : "no WAV file");
  SoundSource source{file};
  SF_VIRTUAL_IO access{SoundSource::size, SoundSource::seek, SoundSource::read, nullptr,
                       SoundSource::tell};
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> opened(
      sf_open_virtual(&access, SFM_READ, &info, &source), sf_close);
  if (!opened) bad_input("is a damaged WAV file: {}", printable(sf_strerror(nullptr)));
  if (info.frames > most)
    bad_input("makes the sound longer than the limit of {} numbers", kMaxSoundLength);
  constexpr sf_count_t kBlock = 1024;
  Sound sound{info.samplerate};
  std::vector<float> block(kBlock * info.channels);
  while (const sf_count_t count = sf_readf_float(opened.get(), block.data(), kBlock)) {
    for (auto first = block.begin(); first < block.begin() + count * info.channels;
         first += info.channels)
      sound.numbers.push_back(std::accumulate(first, first + info.channels, 0.0F) /
                              static_cast<float>(info.channels));
  }
  if (sound.numbers.empty()) bad_input("holds no sound, or its header was never finished");
  if (!std::ranges::all_of(sound.numbers, [](float x) { return std::isfinite(x); }))
    bad_input("holds NaN or infinity");
  return sound;
}

bool takes_sound(const TensorType& input) {
  const bool holds_reals = input.quant ? !input.quant->is_per_axis()
                                       : is_float(input.dtype) || input.dtype == DType::I16;
  return holds_reals && input.rank() > 0 && input.elements() > 0 &&
         std::ranges::max(input.shape) == input.elements();
}

Recordings read_recordings(const FileList& files, const TensorType& input) {
  const int64_t length = input.elements();
  Recordings all;
  std::vector<float> numbers;
  for (int64_t i = 0; i < files.count(); ++i) {
    poll_caller();
    const Bytes file = read_unkept_file(files.path(i));
    Sound sound =
        in_context([&] { return quote(files.names[i]); },
                   [&] { return decode_wav(file, kMaxSoundLength - std::ssize(numbers)); });
    if (i > 0 && sound.rate != all.rate) {
      bad_input("{} has {} Hz, but {} has {} Hz; resample all files to the model's rate",
                quote(files.names[i]), sound.rate, quote(files.names[0]), all.rate);
    }
    all.rate = sound.rate;
    all.starts.push_back(std::ssize(numbers) / length);
    if (std::ssize(sound.numbers) > length) all.dropped += std::ssize(sound.numbers) % length;
    sound.numbers.resize(std::max<int64_t>(std::ssize(sound.numbers) / length, 1) * length);
    numbers.insert(numbers.end(), sound.numbers.begin(), sound.numbers.end());
  }
  TensorType type = input;
  type.shape.insert(type.shape.begin(), std::ssize(numbers) / length);
  all.frames = frames_as(numbers, type);
  return all;
}

}  // namespace tg
