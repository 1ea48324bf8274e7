#include "language/generator.hpp"

#include <algorithm>
#include <chrono>

#include "base/error.hpp"
#include "language/text/unicode.hpp"

namespace tg::language {
namespace {

using Steady = std::chrono::steady_clock;

double seconds_since(Steady::time_point start) {
  return std::chrono::duration<double>(Steady::now() - start).count();
}

}  // namespace

void Generator::forget() {
  cached_.clear();
  sampler_.reset();
  runner_.truncate(0);
}

std::span<const float> Generator::compute(std::span<const Token> tokens) {
  runner_.truncate(std::ssize(cached_));
  const std::span<const float> logits = runner_.append(tokens);
  cached_.insert(cached_.end(), tokens.begin(), tokens.end());
  return logits;
}

void Generator::start(const std::vector<Token>& prompt, const Sampling& sampling,
                      Stopping stopping) {
  const Sampler sampler(sampling);
  if (prompt.empty()) bad_input("the prompt is empty");
  if (std::ssize(prompt) > runner_.positions())
    bad_input("the prompt has {} tokens, and the context has room for {}", prompt.size(),
              runner_.positions());
  if (stopping.most_tokens < 1) bad_input("--max-tokens must be at least 1");
  if (std::ranges::count(stopping.texts, "") > 0) bad_input("--stop cannot be empty");
  sampler_.reset();
  // The last token is always computed, for its logits.
  const std::span known = std::span(prompt).first(prompt.size() - 1);
  cached_.erase(std::ranges::mismatch(cached_, known).in1, cached_.end());
  const std::span fresh = std::span(prompt).subspan(cached_.size());
  const Steady::time_point start = Steady::now();
  logits_ = compute(fresh);
  const double seconds = seconds_since(start);
  generation_ = {.prompt_tokens = std::ssize(prompt),
                 .cached_prompt_tokens = std::ssize(prompt) - std::ssize(fresh),
                 .first_token_ms = seconds * 1e3,
                 .prompt_tokens_per_second = static_cast<double>(fresh.size()) / seconds};
  sampler_ = sampler;
  stopping_ = std::move(stopping);
  held_.clear();
  decoding_seconds_ = 0;
}

std::optional<std::string> Generator::next() {
  if (!sampler_) return std::nullopt;
  std::vector<Token>& tokens = generation_.tokens;
  const Steady::time_point start = Steady::now();
  if (!tokens.empty()) logits_ = compute({&tokens.back(), 1});
  tokens.push_back(sampler_->pick(logits_));
  if (std::ranges::count(stop_tokens_, tokens.back()) > 0) {
    generation_.stop = "end";
  } else {
    held_ += tokenizer_.bytes_of(tokens.back());
    if (std::ssize(cached_) == runner_.positions()) generation_.stop = "context";
    if (std::ssize(tokens) == stopping_.most_tokens) generation_.stop = "max_tokens";
  }
  std::string text = release_text();
  generation_.text += text;
  if (!generation_.stop.empty()) sampler_.reset();
  // The first token comes from the prompt's logits.
  if (tokens.size() > 1) {
    decoding_seconds_ += seconds_since(start);
    generation_.tokens_per_second = static_cast<double>(tokens.size() - 1) / decoding_seconds_;
  }
  return text;
}

std::string Generator::release_text() {
  size_t end = std::string::npos;
  for (const std::string& stop : stopping_.texts) end = std::min(end, held_.find(stop));
  if (end != std::string::npos) {
    generation_.stop = "stop_text";
    held_.resize(end);
  }
  size_t count = generation_.stop.empty() ? whole_characters(held_) : held_.size();
  for (size_t first = 0; generation_.stop.empty() && first < count; ++first) {
    const std::string_view rest = std::string_view(held_).substr(first);
    if (std::ranges::any_of(stopping_.texts,
                            [&](const std::string& stop) { return stop.starts_with(rest); }))
      count = first;
  }
  std::string text = as_valid_utf8(std::string_view(held_).substr(0, count));
  held_.erase(0, count);
  return text;
}

}  // namespace tg::language
