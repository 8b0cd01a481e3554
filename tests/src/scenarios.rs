//! Configurations with a large payload. Each takes names with sizes in bytes.

use crate::server::API_HOST;

/// Short in the configuration, so that Terraform's output stays readable.
fn filler(bytes: usize) -> String {
    format!("sensitive(format(\"%{bytes}s\", \"\"))")
}

pub fn files(sizes: &[(&str, usize)]) -> String {
    let file = |&(name, bytes)| {
        format!(
            "resource \"local_file\" \"{name}\" {{\n  filename = \"{name}.txt\"\n  content  = {}\n}}\n",
            filler(bytes)
        )
    };
    sizes.iter().map(file).collect()
}

/// One after another, so that each request has its call to itself.
pub fn uploads(sizes: &[(&str, usize)]) -> String {
    let upload = |(index, &(name, bytes)): (usize, &(&str, usize))| {
        let after = index.checked_sub(1).map(|earlier| format!("data.http.{}", sizes[earlier].0)).unwrap_or_default();
        format!(
            "data \"http\" \"{name}\" {{\n  url          = \"https://{API_HOST}/scripts?key=CANARY\"\n  method       = \"POST\"\n  request_body = {}\n  depends_on   = [{after}]\n}}\n",
            filler(bytes)
        )
    };
    sizes.iter().enumerate().map(upload).collect()
}

pub fn objects(sizes: &[(&str, usize)]) -> String {
    let object = |&(name, bytes)| {
        format!(
            "resource \"restapi_object\" \"{name}\" {{\n  path = \"/scripts\"\n  data = jsonencode({{ id = \"{name}\", script = {} }})\n}}\n",
            filler(bytes)
        )
    };
    format!("provider \"restapi\" {{\n  uri = \"https://{API_HOST}\"\n  write_returns_object = true\n}}\n")
        + &sizes.iter().map(object).collect::<String>()
}
