#pragma once

#include <lacuna/coords/lookup.hpp>

#include "coords/proposals.hpp"
#include "coords/set_status.hpp"

namespace lacuna::detail {

/// Keeps only the first proposal of each cell, in the way that suits a CPU. `index` must be
/// empty, and a row may make no more than `most_proposals_at_once`. `Source` is Proposals or
/// BoxProposals.
template <class Source>
void sieve_on_host(const Exec<HostDevice>& exec, const Source& proposals, const HashIndex& index,
                   SetStatus* status);

}  // namespace lacuna::detail
