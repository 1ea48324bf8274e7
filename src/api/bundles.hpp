#pragma once

#include "api/job.hpp"
#include "runtime/bundle.hpp"

// From the user's file and options to what a session runs.
namespace tg::api {

/// A .tgx as it is, for the options' target and settings; an already compiled .tflite as one plan;
/// or a source model, compiled for the options' shapes with its fallback and further plans. That
/// goes through the cache if the options name one.
std::shared_ptr<const Bundle> bundle_for(const std::string& path, const Options& options);

/// Only a look into the cache: null unless it has a sound entry. It never compiles, nor waits.
std::shared_ptr<const Bundle> cached_bundle(const std::string& path, const Options& options);

/// The source model at `options.shapes`, simplified, for the CPU, with the same inputs and outputs:
/// what a session runs while another thread is in bundle_for().
Graph cpu_stand_in(const std::string& path, const Options& options);

/// Of a job that still has its constants: all of the .tgx that it runs as it is, or else its one
/// shape with all plans.
Bundle bundle_of(Job& job);

/// The jobs for all of the options' shapes of a source model, which share one quantisation and one
/// region of NPU constants.
class ShapeJobs {
 public:
  ShapeJobs(const std::string& path, const Options& options, Job::Needs needs);

  /// For the first shape.
  Job& first() { return first_; }
  /// Compiles the others.
  Bundle finish();

 private:
  std::string path_;
  Options options_;
  std::shared_ptr<Family> family_;
  Job first_;
};

/// A job with Needs::Results. If the options name a cache, it takes a source model's programs for
/// the data's shapes from there, and compiles them only if they are missing.
std::unique_ptr<Job> job_to_run(const std::string& path, const std::string& data_path,
                                const Options& options);

}  // namespace tg::api
