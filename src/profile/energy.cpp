#include "profile/energy.hpp"

namespace tg::profile {

std::optional<Energy> energy_of(const Profile& profile) {
  constexpr double kMillijoulesInPicojoule = 1e-9;
  const Target& target = profile.target();
  if ((target.npu ? target.npu->picojoules_per_mac : target.host.milliwatts) <= 0)
    return std::nullopt;
  Energy energy{.host = host_millijoules(target, profile.cycles - profile.npu.cycles)};
  if (!target.npu) return energy;
  const Npu& npu = *target.npu;
  // A wider MAC costs as many 8-bit ones as could be done in its time.
  energy.macs = profile.npu.peak_cycles * npu.peak_macs[NumberType::Int8] * npu.picojoules_per_mac *
                kMillijoulesInPicojoule;
  for (size_t i = 0; i < profile.memories().size(); ++i)
    energy.memories +=
        profile.npu.bytes[i] * profile.memories()[i].picojoules_per_byte * kMillijoulesInPicojoule;
  energy.idle =
      npu.idle_milliwatts * static_cast<double>(npu.cores) * profile.cycles / target.clock_hz();
  return energy;
}

double host_millijoules(const Target& target, double cycles) {
  return target.host.milliwatts * cycles / target.clock_hz();
}

}  // namespace tg::profile
