//! Ten or more launches only fetched the schema (a warning), or there are ten or more aliases (a note).
//! You see: Nothing, before any work begins.

use text::units::duration;

use super::{Finding, Level, Rule, Unexplained, injection};
use crate::findings::Finder;
use crate::model::stats::{covered, group_by};
use crate::model::{Launch, Purpose, Run};

pub(super) const RULE: Rule =
    Rule { name: "launch-storm", severity: Level::Warning, find: Finder::InRun(find), cause: injection::never };

const MANY: usize = 10;
const HEALTHY: &str = "A healthy command needs 2 to 4 for each provider configuration, and 1 of them for the schema.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    // `test` starts providers anew for each of its run blocks.
    let launches = run.launches.iter().filter(|launch| launch.protocol.is_some() && subcommand(run, launch) != "test");
    let groups = group_by(launches, |launch| (launch.start.command, launch.title()));
    groups.values().filter_map(|launches| explain(run, launches)).collect()
}

fn subcommand<'a>(run: &'a Run, launch: &Launch) -> &'a str {
    run.command_of(launch).map_or("", |command| &command.start.subcommand)
}

fn explain(run: &Run, launches: &[&Launch]) -> Option<Finding> {
    let used_for =
        |purpose| launches.iter().copied().filter(|launch| run.purpose(launch) == purpose).collect::<Vec<_>>();
    let for_schema = used_for(Purpose::Schema);
    let validating = used_for(Purpose::Validation).len();
    let working = used_for(Purpose::Work).len();
    let purposes = format!(
        "{} only asked for its schema, {validating} validated, and {working} were configured to do work.",
        for_schema.len()
    );
    let working_phases = match subcommand(run, launches[0]) {
        // A saved plan is applied with no validation.
        "apply" if validating > 0 => 2,
        "destroy" => 3,
        _ => 1,
    };
    let by_phase = group_by(used_for(Purpose::Work), |launch| launch.phase);
    let in_one_phase = by_phase.iter().map(|(phase, launches)| match phase {
        Some(_) => launches.len(),
        None => launches.len() / working_phases,
    });
    let configurations = in_one_phase.fold(validating, usize::max);
    if for_schema.len() >= MANY && for_schema.len() > configurations {
        Some(explain_schema_fetches(launches, &for_schema, purposes))
    } else if configurations >= MANY {
        Some(explain_aliases(launches, configurations, purposes))
    } else {
        None
    }
}

fn explain_schema_fetches(launches: &[&Launch], for_schema: &[&Launch], purposes: String) -> Finding {
    let uncached = for_schema.iter().filter(|launch| launch.stood_in_at.is_none()).count();
    let summary = format!(
        "{} was launched {} times, {} of them only to fetch its schema, which took {}.",
        launches[0].title(),
        launches.len(),
        for_schema.len(),
        duration(covered(for_schema.iter().map(|launch| launch.life.interval())))
    );
    Finding::new(summary)
        .only_a_note_if(uncached < MANY)
        .because(purposes)
        .because(HEALTHY.to_owned())
        .because("The CLI is likely failing to cache the schema.".to_owned())
        .advising("upgrade Terraform or OpenTofu. Until then, --schema-cache answers those launches from disk.")
        .in_launches(launches)
}

fn explain_aliases(launches: &[&Launch], aliases: usize, purposes: String) -> Finding {
    let summary = format!(
        "{} was launched {} times, likely because it has about {aliases} aliases: each is a process of its own in each \
         phase.",
        launches[0].title(),
        launches.len()
    );
    let time = duration(covered(launches.iter().map(|launch| launch.start_up())));
    let advice = "use fewer aliases where a resource can take the region or account as an argument, or split the \
        configuration.";
    Finding::new(summary)
        .only_a_note()
        .because(purposes)
        .because(format!("Starting them took {time}."))
        .because(HEALTHY.to_owned())
        .advising(advice)
        .likely_if(Some("count its `provider` blocks."))
        .in_launches(launches)
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    fn launches(count: u64, rpc: &str) -> Story {
        (0..count)
            .map(|number| number * 400)
            .fold(Story::begun(), |story, at| story.launch(at).call(rpc, at + 10..at + 20, ok()).shuts_down(at + 400))
    }

    #[test]
    fn schema_fetches_and_aliases_get_different_explanations() {
        assert_found(
            &launches(100, "GetProviderSchema").finish(),
            &["launch-storm"],
            &["100 of them only to fetch its schema, which took 40.0 s", "--schema-cache"],
        );
        assert_found(&launches(30, "ConfigureProvider").finish(), &["launch-storm"], &["about 30 aliases"]);
    }

    #[test]
    fn a_destroy_starts_each_alias_three_times() {
        let mut run = launches(36, "ConfigureProvider").finish();
        run.commands[0].start.subcommand = "destroy".into();
        assert_found(&run, &["launch-storm"], &["about 12 aliases"]);
    }

    #[test]
    fn a_few_aliases_are_no_storm() {
        assert_quiet(launches(9, "ConfigureProvider"));
    }
}
