#pragma once

#include "data/samples/file_list.hpp"
#include "graph/tensor.hpp"

namespace tg {

/// One channel of sound, with full scale at 1.
struct Sound {
  int64_t rate = 0;
  std::vector<float> numbers;
};

/// All sound files of one DATA may have this many numbers: over four hours at 16 kHz.
inline constexpr int64_t kMaxSoundLength = int64_t{1} << 28;

bool has_wav_ending(std::string_view name);
/// Takes the first twelve bytes of a file.
bool is_wav(ByteSpan start);

/// Gives the mean of the file's channels. More than `most` numbers are bad input.
Sound decode_wav(ByteSpan file, int64_t most);

/// Whether an input could be one channel of sound.
bool takes_sound(const TensorType& input);

/// Sound files, cut into the consecutive frames that a model's input takes.
struct Recordings {
  int64_t rate = 0;
  /// It has the input's type, with an axis of frames before its own.
  Tensor frames;
  /// The index of each file's first frame.
  std::vector<int64_t> starts;
  int64_t dropped = 0;  ///< The count of numbers that are in no frame.
};

/// An incomplete last frame is dropped, unless it is a file's only one, which is filled with
/// silence. The files must have one rate. Errors name the file.
Recordings read_recordings(const FileList& files, const TensorType& input);

}  // namespace tg
