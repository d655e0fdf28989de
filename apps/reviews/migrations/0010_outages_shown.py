from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("reviews", "0009_services_asked_at")]

    operations = [
        migrations.AddField(
            model_name="signoff", name="outages_shown", field=models.JSONField(null=True)
        ),
    ]
