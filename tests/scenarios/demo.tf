resource "random_pet" "server" {
  count = 3
}

resource "time_sleep" "boot" {
  create_duration = "1s"
  triggers        = { server = random_pet.server[0].id }
}

resource "local_file" "inventory" {
  filename   = "${path.module}/inventory.txt"
  content    = join("\n", random_pet.server[*].id)
  depends_on = [time_sleep.boot]
}
