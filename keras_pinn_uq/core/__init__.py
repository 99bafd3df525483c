"""Arrays, graphs, linear algebra and replicas: what every tier stands on."""
