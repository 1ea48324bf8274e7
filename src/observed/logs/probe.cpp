// The log of `compile --probe`. Each line carries a checksum and each run its number of lines, so
// whatever a serial line drops is found.
#include <charconv>

#include "deploy/probe/log_format.hpp"
#include "observed/logs/readers.hpp"

namespace tg::observed {
namespace {

std::string_view checked_statement(std::string_view rest) {
  constexpr size_t kDigits = 4;
  const size_t star = rest.rfind(" *");
  const std::string_view digits = star == rest.npos ? "" : rest.substr(star + 2, kDigits);
  if (digits.size() < kDigits) bad_input("the line is cut short before its checksum");
  uint16_t stated = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + kDigits, stated, 16).ptr;
  if (end != digits.data() + kDigits || stated != probe::line_check(rest.substr(0, star)))
    bad_input("the line does not match its checksum, so characters were lost or changed");
  return rest.substr(0, star);
}

class ProbeReader {
 public:
  Log read(std::string_view text) {
    return runs_.read(text, [&](std::string_view line) {
      if (const auto rest = text_after(line, probe::kLineMark))
        take(Scanner(checked_statement(*rest)));
    });
  }

 private:
  void take(Scanner line) {
    if (line.accept("begin")) return begin(line);
    if (!runs_.continues()) return;
    ++lines_;
    Run& run = runs_.run();
    if (line.accept("count")) {
      std::string event(line.word());
      add_count(runs_, std::move(event), read_count(line));
    } else if (line.accept("model")) {
      run.npu_cycles = read_count(line);
      run.cpu_cycles = read_count(line);
    } else if (line.accept("self-test")) {
      run.passed_self_test = line.word() == "passed";
    } else if (line.accept("call")) {
      run.calls.push_back({.cpu_cycles = read_count(line), .line = runs_.line()});
    } else if (line.accept("npu")) {
      add_stretch(line);
    } else if (line.accept("cpu")) {
      const double cycles = read_count(line);
      run.cpu_layers.push_back({line.string(), cycles});
    } else if (line.accept("wrong")) {
      run.first_wrong_layer = line.string();
    } else if (line.accept("note")) {
      run.note = {line.string(), runs_.line()};
    } else if (line.accept("failed")) {
      bad_input("the inference stopped with an error in layer {}", quote(line.string()));
    } else if (line.accept("error")) {
      bad_input("the probe stopped: {}", printable(line.string()));
    } else if (line.accept("end")) {
      end(line);
    }
  }

  void begin(Scanner& line) {
    runs_.begin();
    lines_ = 1;
    if (const int64_t format = line.integer(); format != probe::kLogFormat)
      bad_input("the log has format {}, and this release reads format {}", format,
                probe::kLogFormat);
    runs_.run().fingerprint = static_cast<uint32_t>(line.integer());
  }

  /// The line goes on with the stretch's other counts and its layer, for people to read.
  void add_stretch(Scanner& line) {
    if (runs_.run().calls.empty()) bad_input("a layer on the NPU comes before any call");
    std::vector<Stretch>& stretches = runs_.run().calls.back().stretches;
    const int64_t end = line.integer();
    if (end <= (stretches.empty() ? 0 : stretches.back().end))
      bad_input("a layer ends before the one that it follows");
    if (stretches.size() == probe::kMostStretches)
      bad_input("a call has over {} parts", probe::kMostStretches);
    // On a busy bus, a longer run can take less time than a shorter one did.
    const double cycles = line.accept("-") ? -read_count(line) : read_count(line);
    stretches.push_back({end, cycles, runs_.line()});
  }

  void end(Scanner& line) {
    if (const int64_t printed = line.integer(); printed != lines_) {
      bad_input("the probe printed {} lines from line {} on, and the log has {}", printed,
                runs_.run().line, lines_);
    }
    runs_.end();
  }

  RunCollector runs_{"probe"};
  int64_t lines_ = 0;
};

}  // namespace

Log read_probe_log(std::string_view text) { return ProbeReader().read(text); }

}  // namespace tg::observed
