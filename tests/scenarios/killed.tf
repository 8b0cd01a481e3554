resource "random_pet" "server" {
  count = 3
}

resource "time_sleep" "database" {
  create_duration = "10m"
  triggers        = { server = random_pet.server[0].id }
}

# It stands for a CI runner whose time is up.
resource "terraform_data" "runner" {
  depends_on = [random_pet.server]

  provisioner "local-exec" {
    command = "sleep 3; kill -KILL $PPID"
  }
}
