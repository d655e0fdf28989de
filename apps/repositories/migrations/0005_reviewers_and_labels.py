from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("repositories", "0004_connected_for_the_fleet")]

    operations = [
        migrations.AddField(
            "repository", name, models.JSONField(blank=True, db_default=[], default=list)
        )
        for name in ("reviewers", "labels")
    ]
