import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("fleet", "0006_waves"),
    ]

    operations = [
        migrations.CreateModel(
            name="LoggedRepair",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("outcome", models.CharField(blank=True, max_length=20)),
                ("verdict", models.CharField(blank=True, max_length=10)),
                ("waited", models.BooleanField(default=False)),
                ("lacks_consent", models.BooleanField(default=False)),
                ("outage_low", models.FloatField(null=True)),
                ("outage_high", models.FloatField(null=True)),
                ("predicted_outage_low", models.FloatField(null=True)),
                ("predicted_outage_high", models.FloatField(null=True)),
                ("pool", models.TextField()),
                ("node", models.TextField()),
                ("opened_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField(null=True)),
                ("cost_low", models.FloatField(null=True)),
                ("cost_high", models.FloatField(null=True)),
                ("predicted_cost_low", models.FloatField(null=True)),
                ("predicted_cost_high", models.FloatField(null=True)),
                ("was_told", models.BooleanField(default=False)),
                ("content", models.TextField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="repairs",
                        to="fleet.cluster",
                    ),
                ),
            ],
            options={
                "ordering": ["-opened_at", "-pk"],
                "indexes": [
                    models.Index(
                        fields=["cluster", "-opened_at", "-id"], name="repairs_of_cluster"
                    ),
                    models.Index(
                        fields=["cluster", "pool", "-opened_at", "-id"], name="repairs_of_pool"
                    ),
                    models.Index(fields=["cluster", "ended_at"], name="repairs_by_ending"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("cluster", "node", "opened_at"), name="one_repair"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ServiceOutage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("outcome", models.CharField(blank=True, max_length=20)),
                ("verdict", models.CharField(blank=True, max_length=10)),
                ("waited", models.BooleanField(default=False)),
                ("lacks_consent", models.BooleanField(default=False)),
                ("outage_low", models.FloatField(null=True)),
                ("outage_high", models.FloatField(null=True)),
                ("predicted_outage_low", models.FloatField(null=True)),
                ("predicted_outage_high", models.FloatField(null=True)),
                ("workload", models.TextField()),
                ("opened_at", models.DateTimeField()),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="fleet.cluster",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["cluster", "workload", "opened_at"], name="outages_of_service"
                    )
                ],
            },
        ),
    ]
