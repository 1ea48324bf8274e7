#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/thread_pool.hpp"
#include "data/samples/samples.hpp"
#include "support/errors.hpp"

#define STB_IMAGE_WRITE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image_write.h>

namespace tg {
namespace {

constexpr int kSide = 16;
constexpr int64_t kImageBytes = int64_t{kSide} * kSide * 3;

class Images : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  const std::string folder = testing::TempDir() + fmt::format("images-{}/", getpid());
};

TEST_F(Images, AreReadWhenAskedForAndKeptAsFarAsTheCacheGoes) {
  for (int i = 0; i < 8; ++i) {
    const std::string path = fmt::format("{}{}.png", folder, i);
    ASSERT_TRUE(stbi_write_png(path.c_str(), kSide, kSide, 3, Bytes(kImageBytes, i).data(), 0));
  }
  const Samples samples(read_data(folder, [](const std::string&) {}),
                        {{"x", {DType::U8, {1, kSide, kSide, 3}}}}, {}, 3 * kImageBytes);
  ThreadPool(4).parallel_for(64, [&](int64_t i, int) {
    EXPECT_EQ(*samples.at(i % 8)[0].storage, Bytes(kImageBytes, i % 8));
  });
  std::filesystem::remove_all(folder);
  int gone = 0;
  for (int i = 0; i < 8; ++i)
    gone += bool(fails_with(ErrorKind::BadInput, "cannot be read", [&] { samples.at(i); }));
  EXPECT_EQ(gone, 5);
  EXPECT_EQ(samples.subset(Shape{6}).name(0), "'6.png'");
}

TEST_F(Images, ADamagedJpegIsDecodedOrRefused) {
  std::mt19937 random(1);
  Bytes pixels(kImageBytes);
  for (uint8_t& byte : pixels) byte = random();
  const std::string path = folder + "a.jpg";
  ASSERT_TRUE(stbi_write_jpg(path.c_str(), kSide, kSide, 3, pixels.data(), 80));
  const Bytes whole = read_file(path);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    Bytes damaged = whole;
    damaged[random() % damaged.size()] = random();
    write_files({{path, damaged}});
    try {
      const Image image = read_image(path, 3);
      EXPECT_EQ(std::ssize(image.bytes), image.size.pixels() * 3);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::BadInput) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

TEST(Resize, AFlatPictureStaysFlatAndFillsItsPlace) {
  std::mt19937 random(1);
  const auto size = [&] {
    return ImageSize{int64_t(1 + random() % 50), int64_t(1 + random() % 50)};
  };
  for (int trial = 0; trial < 600; ++trial) {
    const Preprocessing how{.resize = static_cast<Preprocessing::Resize>(trial % 3)};
    const Framing placed = place(size(), size(), how);
    const Image found = resize({placed.picture, 1, Bytes(placed.picture.pixels(), 255)}, placed, 0);
    const int64_t filled = std::ranges::count(found.bytes, 255);
    EXPECT_EQ(filled, (trial % 3 == 2 ? placed.scaled : placed.input).pixels());
    EXPECT_EQ(filled + std::ranges::count(found.bytes, 0), placed.input.pixels());
  }
}

TEST(FileNames, FoldersDecideBetweenEqualNames) {
  const FileList files{"val", {"cat/1.jpg", "dog/1.jpg", "dog/2.jpg"}};
  const std::vector<std::string> names{"train/cat/1.jpg", "val\\dog\\1.JPG", "val/cat/1.jpg", "2"};
  EXPECT_EQ(match_names(files, names), (std::vector<std::vector<size_t>>{{2}, {1}, {3}}));
  EXPECT_TRUE(fails_with(ErrorKind::BadInput, "could mean",
                         [&] { match_names(files, std::vector<std::string>{"1.jpg"}); }));
}

}  // namespace
}  // namespace tg
