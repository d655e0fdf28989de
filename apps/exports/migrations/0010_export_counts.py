from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("exports", "0009_clusters_of_earlier_exports")]

    operations = [migrations.AddField("export", "stored_counts", models.JSONField(null=True))]
