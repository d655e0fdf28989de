import django.db.models.fields.json
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("exports", "0010_export_counts"),
    ]

    operations = [
        migrations.AddField(
            model_name="pullrequest",
            name="affected_names",
            field=models.GeneratedField(
                db_persist=True,
                expression=django.db.models.fields.json.KeyTextTransform(
                    "affects", "stored_contents"
                ),
                output_field=models.TextField(),
            ),
        ),
    ]
