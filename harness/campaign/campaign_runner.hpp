#pragma once

#include "harness/campaign/campaign_context.hpp"

namespace hangtrap::harness {

/// Runs the plan in a newly created output directory, or resumes the campaign in it, until it completes or is
/// stopped. Leaves no run alive unless the plan has `keep`. If the campaign cannot start, throws and leaves
/// the directory unchanged except for the command log.
SessionResult run_campaign(const CampaignContext& context);

JournalHeader create_journal_header(const Plan& plan, const Campaign& campaign);

}  // namespace hangtrap::harness
