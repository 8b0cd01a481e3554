//! Far more launches of one provider than a command needs.

use facts::units::duration;

use super::{Finding, Level, Unexplained};
use crate::model::stats::{covered, group_by};
use crate::model::{Launch, Purpose, Run};

const MANY: usize = 10;

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    // `test` starts providers anew for each of its run blocks.
    let launches = run.launches.iter().filter(|launch| {
        launch.protocol.is_some() && run.command_of(launch).is_none_or(|command| command.start.subcommand != "test")
    });
    group_by(launches, |launch| (launch.start.command, launch.title()))
        .into_values()
        .filter_map(|launches| explain(run, &launches))
        .collect()
}

fn explain(run: &Run, launches: &[&Launch]) -> Option<Finding> {
    let with = |purpose| launches.iter().copied().filter(|launch| run.purpose(launch) == purpose).collect::<Vec<_>>();
    let [schema, validating, working] = [Purpose::Schema, Purpose::Validation, Purpose::Work].map(with);
    let (name, all) = (launches[0].title(), launches.len());
    let purposes = format!(
        "{} only asked for its schema, {} validated, and {} were configured to do work.",
        schema.len(),
        validating.len(),
        working.len()
    );
    let healthy =
        "A healthy command needs 2 to 4 for each provider configuration, and 1 of them for the schema.".to_owned();
    let plans_then_applies =
        run.command_of(launches[0]).is_some_and(|command| matches!(&*command.start.subcommand, "apply" | "destroy"))
            && !validating.is_empty();
    let configurations = validating.len().max(working.len() / if plans_then_applies { 2 } else { 1 });
    let finding = if schema.len() >= MANY && schema.len() > configurations {
        let is_cured = schema.iter().filter(|launch| launch.stood_in_at.is_none()).count() < MANY;
        let time = duration(covered(schema.iter().map(|launch| (launch.life.from, launch.life.until))));
        Finding::new(
            "launch-storm",
            if is_cured { Level::Note } else { Level::Warning },
            format!(
                "{name} was launched {all} times, {} of them only to fetch its schema, which took {time}.",
                schema.len()
            ),
        )
        .because([purposes, healthy, "The CLI is likely failing to cache the schema.".to_owned()])
        .advising("upgrade Terraform or OpenTofu. Until then, --schema-cache answers those launches from disk.")
    } else if configurations >= MANY {
        let time = duration(covered(launches.iter().map(|launch| launch.start_up())));
        Finding::new("launch-storm", Level::Note, format!("{name} was launched {all} times, likely because it has about {configurations} aliases: each is a process of its own in each phase."))
            .because([purposes, format!("Starting them took {time}."), healthy])
            .advising("use fewer aliases where a resource can take the region or account as an argument, or split the configuration.")
    } else {
        return None;
    };
    Some(finding.in_launches(launches.iter().copied()))
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    fn launches(count: u64, rpc: &str) -> Story {
        (0..count)
            .map(|number| number * 400)
            .fold(Story::new(), |story, at| story.launch(at).call(rpc, at + 10..at + 20, ok()).shuts_down(at + 400))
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
    fn a_few_aliases_are_no_storm() {
        assert_quiet(launches(9, "ConfigureProvider"));
    }
}
