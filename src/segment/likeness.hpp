#pragma once

#include "deploy/unlike_points.hpp"
#include "segment/task.hpp"

/// A network gives confident and wrong labels for scans unlike those that it learnt from. These
/// checks catch other units and other origins, and pass any part of an ordinary scan. They take
/// scans as they were read, and throw InvalidArgument, naming the flags that help.
namespace lacuna::segment {

using detail::Occupancy;

/// What a model's means and standard deviations alone say about its scans.
Usual usual_by_moments(const Task& task);

/// Widens `task.usual` so that these scans pass, and keeps their digests.
void take_in(Task& task, const std::vector<LabelledScan>& scans);

/// Refuses a scan outside `task.usual`.
void require_usual(const Task& task, const LabelledScan& scan);

/// The same where `scan` is only a fair sample of the points.
void require_usual(const Task& task, const LabelledScan& scan, const Occupancy& occupied);

/// Refuses a scan that the model was trained on, if only some of its positions, features and labels
/// are as they were then.
void require_same_reading(const Task& task, const LabelledScan& scan);

}  // namespace lacuna::segment
